"""Small models that between them have every operator. They run on proa, and on Paddle through `record.py`.

A letter in a shape is a size that varies. A shape may end in a dtype, or in a limit for integers.
"""

import zlib

import numpy as np

SIZES = ({"b": 2, "t": 5, "s": 6}, {"b": 1, "t": 4, "s": 9})
ROWS, IMAGES = ("b", "t", 4), ("b", 4, "t", "s")


CASES = {
    "unary": [ROWS],
    "special": [("b", 3, 3)],
    "binary": [ROWS, ("t", 1)],
    "integers": [("b", "t", [9]), ("t", [4])],
    "bits": [("b", "t", [9]), ("t", [4])],
    "activations": [ROWS],
    "reductions": [ROWS],
    "running": [ROWS],
    "products": [ROWS, (4, 4)],
    "sorting": [ROWS, ("s", [5])],
    "counting": [ROWS, ("s", [5])],
    "making": [ROWS],
    "shapes": [ROWS],
    "indexing": [ROWS, (3, [4])],
    "writing": [ROWS, (3, [4])],
    "padding": [IMAGES],
    "convolutions": [IMAGES],
    "pooling": [IMAGES],
    "windows": [("b", 4, 5, 6)],
    "patches": [(2, 4, 4, 6)],
    "resizing": [IMAGES],
    "norms": [IMAGES, ("b", "t", [5])],
    "recurrent": [ROWS, ("b", [3])],
    "attention": [ROWS],
    "beams": [("t", "b", 3, [3]), ("t", "b", 3, [3])],
    "suppression": [("b", "s", 4), ("b", 3, "s")],
    "regions": [(1, 4, "t", "s"), ("s", 4)],
    "detection": [(1, 12, "t", "s"), ("s", 4), (1, 3, "s")],
    "branches": [ROWS],
    "loops": [ROWS],
    "drawing": [ROWS],
    "quantized": [(2, 3, 4)],
    "rare": [(3, 4), (2, [3])],
}


def _split(shape):
    return (shape[:-1], shape[-1][0]) if shape and isinstance(shape[-1], list) else (shape, None)


def built(paddle, name):
    """The layer, and its input specs."""
    shapes = CASES[name]

    class Case(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.function, self.paddle = globals()[name], paddle
            self.spare = self.create_parameter([1])  # Paddle's predictor needs one.
            self.parts = paddle.nn.LayerList(LAYERS[name](paddle, paddle.nn) if name in LAYERS else [])

        def forward(self, inputs):
            return [*self.function(self.paddle, self.paddle.nn.functional, *self.parts, *inputs), self.spare * 2]

    layer, rng = Case(), np.random.default_rng(0)
    state = {
        key: value
        for key, value in layer.state_dict().items()
        if not key.endswith(("_l0", "_l1", "_reverse", "zero_point"))
    }
    for key in sorted(state):
        values = rng.uniform(0.5 if "variance" in key or "scale" in key else -0.7, 0.9, state[key].shape)
        state[key].set_value(values.astype("float32"))
    layer.eval()
    specs = [
        paddle.static.InputSpec(
            [None if isinstance(n, str) else n for n in shape], "int64" if limit else "float32", f"x{i}"
        )
        for i, (shape, limit) in enumerate(map(_split, shapes))
    ]
    return layer, [specs]


def inputs(name, sizes):
    rng, arrays = np.random.default_rng(zlib.crc32(name.encode())), []
    for shape, limit in map(_split, CASES[name]):
        shape = [sizes.get(n, n) for n in shape]
        arrays.append(rng.integers(0, limit, shape) if limit else rng.normal(size=shape).astype("float32"))
    return arrays


def unary(paddle, F, x):
    small, large = paddle.tanh(x) * 0.9, paddle.abs(x) + 1.1
    anywhere = "asinh atan ceil cos cosh erf exp expm1 floor isfinite isinf isnan round sign sin sinh square trunc"
    positive = "acosh log log10 log1p log2 reciprocal rsqrt sqrt"
    results = [getattr(paddle, name)(x) for name in anywhere.split()]
    results += [getattr(paddle, name)(small) for name in ("acos", "asin", "atanh", "tan")]
    return results + [getattr(paddle, name)(large) for name in positive.split()]


def special(paddle, F, x):
    large = paddle.abs(x) + 1.1
    return (
        paddle.digamma(large),
        paddle.lgamma(large),
        paddle.erfinv(paddle.tanh(x) * 0.9),
        paddle.inverse(x + 3 * paddle.eye(3)),
    )


def binary(paddle, F, x, y):
    names = "add subtract multiply divide maximum minimum fmax fmin equal not_equal less_than less_equal greater_than"
    results = [getattr(paddle, name)(x, y) for name in (*names.split(), "greater_equal", "remainder")]
    more = [
        paddle.pow(paddle.abs(x), y),
        x**3,
        2 - x,
        -x,
        x / 3,
        paddle.scale(x, 2.0, 1.0, False),
        paddle.add_n([x, x]),
    ]
    return (
        results + more + [paddle.lerp(x, x * x, paddle.tanh(x)), paddle.atan2(x, x * x - 1), paddle.clip(x, -0.5, 0.7)]
    )


def integers(paddle, F, m, n):
    results = [
        m // (n + 1),
        m % (n + 1),
        m * 2 + 1,
        paddle.clip(m, 2, 5),
        m**2,
        paddle.cast(m, "float32"),
        F.one_hot(n, 4),
    ]
    flags = [paddle.logical_and(m > 3, n > 1), paddle.logical_or(m > 3, n > 1), paddle.logical_xor(m > 3, n > 1)]
    flags += [paddle.logical_not(m > 3), (m > 3).any(1), (m > 0).all(), F.sequence_mask(n, 5), F.sequence_mask(n + 1)]
    return results + flags + [paddle.equal_all(m, m)]


def bits(paddle, F, m, n):
    return paddle.bitwise_and(m, n), paddle.bitwise_or(m, n), paddle.bitwise_xor(m, n), paddle.bitwise_not(m)


def activations(paddle, F, x):
    names = "relu relu6 silu swish hardswish softsign log_sigmoid tanhshrink celu elu selu gelu hardshrink softshrink"
    names += " hardsigmoid hardtanh leaky_relu mish softplus thresholded_relu softmax log_softmax sigmoid"
    results = [getattr(F, name)(x * 3) for name in names.split()]
    results += [F.gelu(x, True), F.leaky_relu(x, 0.2), F.softplus(x, 2, 1), F.hardsigmoid(x, 0.2, 0.5), F.softmax(x, 1)]
    return [
        *results,
        paddle.stanh(x),
        paddle.logit(F.sigmoid(x), 0.1),
        F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
    ]


def reductions(paddle, F, x):
    results = [
        x.sum(),
        x.sum([0, 2], keepdim=True),
        x.mean(),
        x.mean(1),
        x.max(-1),
        x.min([0, 1]),
        x.prod(2),
        x.amax(1),
    ]
    results += [x.amin(2), x.argmax(1), x.argmin(-1, keepdim=True), x.argmax(), x.logsumexp(1), x.var(1), x.cumsum(1)]
    norms = [
        paddle.linalg.norm(x, 2, 1),
        paddle.linalg.norm(x, "fro", [1, 2]),
        F.normalize(x, axis=2),
        paddle.dist(x, x * x),
    ]
    return results + norms + [paddle.isclose(x, x * 1.01, 0.0, 0.01), paddle.allclose(x, x + 1)]


def running(paddle, F, x):
    return [paddle.cumprod(x, 1), *paddle.cummax(x, 1), *paddle.cummin(x, 2), *paddle.kthvalue(x, 2)]


def products(paddle, F, x, w):
    results = [x @ w, paddle.matmul(x, x, transpose_y=True), paddle.bmm(x.transpose([0, 2, 1]), x), paddle.mv(w, w[0])]
    results += [
        paddle.dot(w[0], w[1]),
        paddle.addmm(w, w, w, 0.5, 2.0),
        paddle.einsum("btc,bsc->bts", x, x),
        paddle.trace(w),
    ]
    return [
        *results,
        paddle.kron(w[:2], w),
        paddle.cross(w[:, :3], w[:, 1:], 1),
        F.bilinear(w, w, paddle.stack([w, w])),
    ]


def sorting(paddle, F, x, n):
    results = [
        paddle.sort(x, 1),
        paddle.argsort(x, -1, True),
        *paddle.topk(x, 2),
        *paddle.topk(x, x.shape[1] - 1, 1, False),
    ]
    return results + list(paddle.unique(n, True, True, True))


def counting(paddle, F, x, n):
    return paddle.bincount(n), paddle.searchsorted(paddle.arange(-2.0, 3.0), x)


def making(paddle, F, x):
    b, t = x.shape[0], paddle.shape(x)[1]
    results = [
        paddle.zeros([b, 3]),
        paddle.full([t], 2.5),
        paddle.ones_like(x),
        paddle.full_like(x, 3, "int32"),
        paddle.eye(t.reshape([1])),
    ]
    results += [paddle.arange(1, t, 2), paddle.linspace(0, 1, 5), paddle.to_tensor([[1.5, 2], [3, 4]]), paddle.numel(x)]
    results += [
        paddle.full([2], x.max()),
        paddle.empty([b, 0]),
        paddle.empty_like(x[:, :0]),
        paddle.assign(x),
        paddle.is_empty(x),
    ]
    return [
        *results,
        paddle.to_tensor(np.arange(100, dtype="float32")) * x.sum(),
        paddle.cast(paddle.shape(x), "int64"),
    ]


def shapes(paddle, F, x):
    b, t = x.shape[0], x.shape[1]
    results = [
        x.reshape([b * t, -1]),
        x.reshape([0, -1, 2]),
        x.flatten(1),
        x.unsqueeze([0, 2]).squeeze(0),
        x.transpose([2, 0, 1]),
    ]
    results += [x[:, :1].expand([-1, t, -1]), x[:1].expand_as(x), x.tile([2, 1, t]), paddle.concat([x, x * 2], 1)]
    results += [paddle.stack([x, x], -1), *x.split(2, 2), *x.split([1, -1], 1), *x.split([t - 1, 1], 1), *x.unbind(2)]
    results += [
        *paddle.unstack(x * 2, 2),
        x.flip([1]),
        x.roll(2, 1),
        x.tril(),
        x.triu(1),
        *paddle.meshgrid(x[0, 0], x[0, :, 0]),
    ]
    results += [x.repeat_interleave(2, 1), paddle.repeat_interleave(x, paddle.to_tensor([1, 0, 2, 1]), 2)]
    return [
        *results,
        *paddle.broadcast_tensors([x, x[:1, :1]]),
        paddle.diag(x[0, 0]),
        paddle.diagonal(x[0, 0] * x[0, 0, :, None]),
    ]


def indexing(paddle, F, x, n):
    results = [
        x[0],
        x[:, -1],
        x[..., None, 1:],
        x[:, ::-1],
        x[:, 1:100:2],
        x[:, : x.shape[1] // 2],
        x[:, n],
        x[:, n, n],
    ]
    results += [
        x[:, n[0]],
        x[x > 0],
        paddle.gather(x, n, 1),
        paddle.index_select(x, n, 2),
        paddle.masked_select(x, x > 0),
    ]
    results += [
        paddle.gather_nd(x[0], paddle.stack([n, n], 1)),
        paddle.index_sample(x[0, :3], n.unsqueeze(1)),
        paddle.nonzero(x > 1),
    ]
    results += [
        paddle.take_along_axis(x, x.argsort(2), 2),
        paddle.where(x > 0, x, x * 2),
        paddle.masked_fill(x, x > 0, 2.0),
    ]
    return [*results, paddle.slice(x, [1, 2], [1, -3], [3, 9]), paddle.strided_slice(x, [1], [0], [9], [2])]


def writing(paddle, F, x, n):
    y, z, rows = x * 2, x * 3, x[0]
    some = paddle.stack([rows[0], rows[1], rows[2]])
    y[:, 1:3] = 7.0
    y[:, ::2, 0] = x[:, :1, 1]
    y[:, n[0]] = x[:, 0]
    z[:, paddle.to_tensor([0, 2])] = x[:, :2]
    results = [y, z, paddle.scatter(rows, n, some), paddle.scatter(rows, n, some, False)]
    results += [paddle.scatter_nd_add(rows, n.unsqueeze(1), some), paddle.index_add(x, n, 2, x[:, :, :3])]
    return [*results, paddle.put_along_axis(x, x.argmax(2, keepdim=True), x[:, :, :1] * 9, 2, broadcast=False)]


def padding(paddle, F, x):
    results = [F.pad(x, [1, 2, 0, 1], mode, 0.5) for mode in ("constant", "reflect", "replicate")]
    return [*results, F.pad(x, [0, 1, 0, 0, 1, 2, 0, 0]), F.pad(x[:, 0], [1, 2], data_format="NCL")]


def convolutions(paddle, F, *layers):
    x, results = layers[-1], []
    for layer in layers[:6]:
        results.append(layer(x))
    return [
        *results,
        layers[6](x.transpose([0, 2, 3, 1])),
        layers[7](x[:, :, 0]),
        layers[8](x[:, None]),
        layers[9](x[:, None]),
    ]


def pooling(paddle, F, x):
    results = [
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, 2, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1),
        F.max_pool1d(x[:, 0], 2),
    ]
    results += [F.avg_pool2d(x, 3, 1, 1, exclusive=False), F.adaptive_avg_pool2d(x, 1), F.max_pool2d(x, 3, 2, "SAME")]
    return [*results, F.avg_pool3d(x[:, None], 2)]


def windows(paddle, F, x):
    results = [F.adaptive_avg_pool2d(x, [2, 4]), F.adaptive_max_pool2d(x, 3), F.interpolate(x, [7, 3], mode="bicubic")]
    return [
        *results,
        F.interpolate(x, scale_factor=1.5),
        F.maxout(x, 2),
        F.channel_shuffle(x, 2),
        F.pixel_unshuffle(x[:, :, :4], 2),
    ]


def patches(paddle, F, x):
    grid = F.affine_grid(x[:, 0, :2, :3], [x.shape[0], 1, 3, 4])
    return F.fold(F.unfold(x, 2, 2), [4, 6], 2, 2), F.temporal_shift(x, 1), grid, *F.max_pool2d(x, 2, return_mask=True)


def resizing(paddle, F, x):
    sizes = [paddle.shape(x)[3], paddle.shape(x)[2] * 2]
    results = [
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, [7, 3]),
        F.interpolate(x, sizes),
        F.pixel_shuffle(x, 2),
    ]
    results += [
        F.interpolate(x, sizes, mode="bilinear"),
        F.interpolate(x, paddle.shape(x)[:2] + 2, mode="bilinear", align_corners=True),
    ]
    results += [
        F.interpolate(x, scale_factor=[2, 3], mode="bilinear", align_mode=1),
        F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1])),
    ]
    line = F.interpolate(x[:, 0], [7], mode="linear", data_format="NCW")
    return [*results, line, F.interpolate(x[:, None], [3, 3, 3], mode="trilinear", data_format="NCDHW")]


def norms(paddle, F, batch, group, instance, prelu, layer, linear, words, x, ids):
    last = x.transpose([0, 2, 3, 1])
    return batch(x), group(x), instance(x), prelu(x), layer(last), linear(last), words(ids)


def recurrent(paddle, F, lstm, gru, plain, x, lengths):
    y, (h, c) = lstm(x, sequence_length=lengths + 1)
    return [y, h, c, *gru(x), *plain(x)]


def attention(paddle, F, block, cell, x):
    return block(x, (x[:, :, 0] > -1)[:, None, None, :]), cell(x)[0]


def beams(paddle, F, ids, parents):
    return [F.gather_tree(ids, parents)]


def _boxes(paddle, x):
    corners = paddle.abs(x) * 2
    return paddle.concat([corners[..., :2], corners[..., :2] + corners[..., 2:] + 1], -1)


def suppression(paddle, F, x, scores):
    boxes = _boxes(paddle, x)
    if not paddle.__version__.startswith("2."):
        found = paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.1, 5, 6, 0.3, True, 1.0, -1)
        return [found[0], found[2], paddle.vision.ops.nms(boxes[0], 0.2, scores[0, 0])]
    return [paddle.vision.ops.nms(boxes[0], 0.2, scores[0, 0])]


def regions(paddle, F, x, corners):
    boxes, ops = _boxes(paddle, corners) * 0.4, paddle.vision.ops
    counts = paddle.cast(paddle.shape(boxes)[:1], "int32")
    return [ops.roi_align(x, boxes, counts, 2, 0.5, 2)]


def detection(paddle, F, deformable, x, corners, scores):
    boxes, ops, size = _boxes(paddle, corners), paddle.vision.ops, paddle.to_tensor([[30.0, 40.0]])
    counts = paddle.cast(paddle.shape(boxes)[:1], "int32")
    priors, variances = ops.prior_box(x, x.tile([1, 1, 4, 4]), [4.0], [6.0], [2.0])
    anchors = priors * 20
    results = [
        ops.roi_pool(x, boxes, counts, 2),
        *ops.matrix_nms(boxes[None], F.sigmoid(scores), 0.1, 0.1, 5, 6, background_label=-1)[:2],
    ]
    results += ops.generate_proposals(
        F.sigmoid(x[:, :3]), x * 0.1, size, anchors, variances, 20, 5, return_rois_num=True
    )
    parts, restore, their_counts = ops.distribute_fpn_proposals(boxes * 4, 2, 3, 2, 6, rois_num=counts)
    results += [*parts, restore, *their_counts, priors, ops.box_coder(boxes, [0.1, 0.1, 0.2, 0.2], boxes + 1)]
    results += ops.yolo_box(x, paddle.cast(size, "int32"), [2, 3, 4, 5], 1, 0.1, 4)
    return [*results, deformable(x[:, :2], x[:, 2:4], F.sigmoid(x[:, 4:5]))]


def branches(paddle, F, x):
    if x.shape[0] > 1:
        y, factor = x[:, 1:], 2.0
    else:
        y, factor = -x, 3.0
    kept = paddle.masked_select(x, x > 100)
    if paddle.shape(kept)[0] == 0:
        kept = paddle.zeros([1])
    if y.sum() > 100:
        return y, kept
    return y * factor, kept


def loops(paddle, F, x):
    total, rows = paddle.zeros_like(x[:, 0]), []
    for step in range(paddle.shape(x)[1]):
        if step == 1:
            continue
        total = total * 0.5 + x[:, step]
        if step == 3:
            break
    for step in range(paddle.shape(x)[1]):
        rows.append(total + x[:, step])
    turns = paddle.zeros([1])
    while paddle.abs(x).sum() < 300:
        x, turns = x * 2, turns + 1
    last = rows.pop()
    return total, paddle.stack(rows, 1), paddle.concat(rows), rows[0], last, x, turns


def drawing(paddle, F, x):
    certain = paddle.multinomial(paddle.to_tensor([[0.0, 1.0, 0.0]]))
    drawn = paddle.floor(paddle.rand([x.shape[0], 2])), paddle.randn([x.shape[1]]) * 0, paddle.randint(3, 4, [2])
    return [*drawn, certain]


# These two call what only Paddle has, and so are read but never written.


def quantized(paddle, F, rounder, x):
    return [rounder[0](x), rounder[2](rounder[1](x)), rounder[3](x), rounder[4](x)]


def rare(paddle, F, x, n):
    results = [paddle.index_put(x, (n, n + 1), x[0, :2] * 0 + 5)]
    if paddle.__version__.startswith("2."):
        assert x.sum() < 1000
        return results
    ops = paddle._C_ops
    return [
        *results,
        ops.swiglu(x, x * 2),
        ops.linear_v2(x, x.T, x[:, 0], False),
        ops.masked_fill(x, x > 0, x[0, 0]),
        ops.expand_as(x[:1], x, [3, 4]),
        ops.increment(x[0, :1] * 2, 2.0),
        ops.fill(x * 2, 3.0),
        ops.shape(x),
        ops.memcpy(x, 0),
        ops.share_data(x),
        ops.empty_like(x[:0], paddle.float32, paddle.CPUPlace()),
        ops.full_batch_size_like(x, [1, 2], paddle.float32, 2.0, 0, 0, paddle.CPUPlace()),
    ]


def _quantizers(paddle, nn):
    formats, scales = paddle.nn.quant.format, paddle.to_tensor([1.0, 2.0, 3.0])
    parts = [
        nn.quant.quant_layers.FakeQuantMovingAverageAbsMax(quant_bits=5),
        formats.LinearQuanter(scales, [0.0], 1, 4),
    ]
    parts += [formats.LinearDequanter(scales, [0.0], 1, 4), nn.quant.quant_layers.FakeQuantAbsMax(quant_bits=4)]
    return [
        nn.LayerList([*parts, nn.quant.quant_layers.FakeQuantChannelWiseAbsMax(None, 3, 4, 1, quant_on_weight=True)])
    ]


WRITTEN = [name for name in CASES if name not in ("quantized", "rare")]
LAYERS = {
    "quantized": _quantizers,
    "convolutions": lambda paddle, nn: [
        nn.Conv2D(4, 3, 3, 2, 1),
        nn.Conv2D(4, 4, 3, padding=[0, 1, 2, 0], groups=4),
        nn.Conv2D(4, 2, 2, 2, "SAME", groups=2),
        nn.Conv2D(4, 2, 2, dilation=2, bias_attr=False),
        nn.Conv2DTranspose(4, 2, 3, 2, 1, 1),
        nn.Conv2DTranspose(4, 4, 2, 2, groups=4),
        nn.Conv2D(4, 2, 3, padding=1, data_format="NHWC"),
        nn.Conv1D(4, 2, 3, 2, 1),
        nn.Conv3D(1, 2, 2),
        nn.Conv3DTranspose(1, 1, 2),
    ],
    "norms": lambda paddle, nn: [
        nn.BatchNorm2D(4),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2D(4),
        nn.PReLU(4),
        nn.LayerNorm(4),
        nn.Linear(4, 2),
        nn.Embedding(5, 3, padding_idx=0),
    ],
    "recurrent": lambda paddle, nn: [
        nn.LSTM(4, 3, 2, "bidirect"),
        nn.GRU(4, 3),
        nn.SimpleRNN(4, 3, activation="relu", time_major=True),
    ],
    "attention": lambda paddle, nn: [nn.TransformerEncoderLayer(4, 2, 8), nn.RNN(nn.GRUCell(4, 3), is_reverse=True)],
    "detection": lambda paddle, nn: [paddle.vision.ops.DeformConv2D(2, 3, 1)],
}
