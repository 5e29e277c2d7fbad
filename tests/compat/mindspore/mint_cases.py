"""`mint` is meant to be PyTorch's interface, and MindSpore's CPU build lacks much of it.

So running this file on PyTorch 2.13 writes `mint_cases.json`.
"""

import numpy as np
import recorded

if __name__ == "__main__":
    import torch as mint
    from torch import tensor

    def assign(parameter, array):
        parameter.data = tensor(array)

    def parameters(layer):
        return layer.state_dict(keep_vars=True)
else:
    from proa.compat.mindspore import Tensor as tensor
    from proa.compat.mindspore import mint

    def assign(parameter, array):
        parameter.set_data(tensor(array))

    def parameters(layer):
        return dict(layer.parameters_and_names())


def noise(*shape):
    return np.asarray(np.random.RandomState(sum(shape)).randn(*shape), "float32")


NAMES = {
    "m": mint, "F": mint.nn.functional, "nn": mint.nn, "x": tensor(noise(2, 3)), "y": tensor(noise(3, 3)[:2]),
    "v": tensor(noise(3)), "sq": tensor(noise(3, 3)), "image": tensor(noise(1, 2, 4, 4)),
    "w": tensor(noise(2, 2, 3, 3)),
    "i": tensor(np.array([[2, 0], [1, 2]])), "label": tensor(np.array([2, 0])),
}  # fmt: skip
CALLS = """
m.max(x); m.max(x, 1); m.min(x, dim=0, keepdim=True); m.max(x, y); m.amax(x, 1); m.argmax(x); m.argmin(x, 1, True)
m.mean(x, dim=1, keepdim=True); m.sum(x, dim=(0, 1)); m.sum(x > 0); m.prod(x, dim=1, keepdim=True); m.median(x)
m.median(x, 1); m.std(x); m.var(x, 1, correction=0); m.var_mean(x, dim=0); m.norm(x); m.norm(x, 1, 1)
m.any(x > 0, dim=1)
m.count_nonzero(i); m.cumsum(x > 0, 1); m.cumprod(x, dim=0); m.cummin(x, 1); m.logsumexp(x, 1); m.equal(x, x)
m.allclose(x, y); m.zeros((1, 2)); m.ones(2, 1); m.ones_like(i); m.full((2,), 3); m.full((2,), 0.5); m.arange(3)
m.arange(0, 1, 0.5); m.linspace(0, 1, 3); m.eye(2); m.flatten(image)[:2]; m.squeeze(x[None], 0); m.unsqueeze(v, dim=1)
m.transpose(x, 0, 1); m.permute(x, (1, 0)); m.split(x, 2, dim=1); m.chunk(x, 2, dim=-1); m.cat([x, y], dim=1)
m.stack([v, v], dim=1); m.unbind(x, dim=1); m.select(x, 1, 2); m.narrow(x, 1, 1, 2); m.tile(v, (2,)); m.flip(x, (1,))
m.roll(x, 1, dims=1); m.repeat_interleave(x, 2, dim=0); m.meshgrid(v, v[:2], indexing="ij"); m.diag(sq); m.diag(v)
m.trace(sq); m.dot(v, v); m.outer(v, v); m.matmul(x, v); m.einsum("ij,kj->ik", x, y); m.cdist(x, y); m.triu(sq, 1)
m.gather(x, 1, i); m.take(x, i); m.index_select(x, 1, label); m.scatter(x, 1, i, y); m.scatter_add(x, 1, i, y)
m.index_add(x, 1, label, y[:, :2], alpha=2); m.where(x > 0, x, 0.5); m.where(x > 0); m.nonzero(i); m.sort(x, dim=1)
m.argsort(x, descending=True); m.topk(x, 2); m.unique(i, return_counts=True); m.bincount(label)
m.searchsorted(m.arange(3.0), v)
m.clamp(x, min=0); m.div(i, 2, rounding_mode="floor"); m.div(i, 2); m.remainder(x, 0.5); m.pow(2, x)
m.add(x, y, alpha=2)
m.softmax(x, 0); m.cross(v, v.flip((0,)), dim=0); m.baddbmm(sq[None], sq[None], sq[None], beta=2); m.linalg.inv(sq)
m.linalg.norm(x, dim=1); m.linalg.vector_norm(x, 1, dim=0, keepdim=True); m.special.erfc(v); m.sqrt(i)
m.round(x, decimals=1)
F.linear(x, y, v[:2]); F.conv2d(image, w, None, 2, 1); F.conv2d(image[0], w, padding="same")
F.conv1d(image[0, :1], w[0, :, :1].repeat(1, 4, 1))
F.conv_transpose2d(image[..., :2, :2], w, None, 2, 1, 1); F.avg_pool2d(image, 2); F.avg_pool2d(image, 3, 2, 1)
F.max_pool2d(image, 3, 2, 0, 1, True, True); F.adaptive_avg_pool2d(image, 1); F.embedding(i, sq, 2); F.leaky_relu(x)
F.softmax(x, dim=1); F.log_softmax(x, -1); F.normalize(x); F.one_hot(label); F.pad(x, (1, 0), value=2.0); F.gelu(x)
F.gelu(x, approximate="tanh"); F.silu(x); F.hardtanh(x); F.glu(image, 1); F.softplus(x)
F.pad(image, (1, 0, 0, 1), "reflect")
F.interpolate(image, scale_factor=1.5); F.interpolate(image, (3, 3), mode="bilinear"); F.unfold(image, 2, stride=2)
F.cross_entropy(x, label, v.abs(), label_smoothing=0.1); F.nll_loss(x, label); F.kl_div(x, y.abs(), reduction="sum")
F.mse_loss(x, y); F.smooth_l1_loss(x, y, beta=0.5)
F.binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=v.abs())
F.layer_norm(x, (3,)); F.group_norm(image, 1); F.dropout(x, 0.5, False); (F.relu(z := x.clone(), inplace=True), z)
nn.GELU("tanh")(x); nn.Flatten()(image); nn.ZeroPad2d(1)(x); nn.AvgPool2d(2)(image)
nn.Upsample(scale_factor=2)(image[..., :1])
nn.CrossEntropyLoss(ignore_index=0)(x, label); nn.LeakyReLU(0.2)(x); nn.Softmax(dim=0)(x); nn.Identity()(v)
nn.SiLU()(v)
run(nn.Linear(3, 2), x); run(nn.Conv2d(2, 4, 3, 2, 1, groups=2, bias=False), image)
run(nn.ConvTranspose2d(2, 1, 2), image)
run(nn.Conv2d(2, 1, 3, padding=(1, 0), padding_mode="replicate"), image); run(nn.Embedding(3, 2), i)
run(nn.LayerNorm(3), x)
run(nn.GroupNorm(1, 2), image); run(nn.BatchNorm2d(2), image); run(nn.BatchNorm1d(3, momentum=None), x)
run(nn.PReLU(), x)
"""


def run(layer, x):
    """In training mode, with the parameters afterwards."""
    for name, each in parameters(layer).items():
        if name in ("weight", "bias"):
            assign(each, noise(*each.shape))
    (getattr(layer, "set_train", None) or layer.train)(True)
    return [layer(x).detach(), {name: each.detach() for name, each in parameters(layer).items()}]


CASES = [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")]


def result(call):
    found = eval(call, {**NAMES, "run": run})
    return list(found) if isinstance(found, tuple) else found


if __name__ == "__main__":
    recorded.write(__file__, {call: result(call) for call in CASES})
