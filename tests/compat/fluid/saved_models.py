"""Small models in 1.8's style. Run with real Paddle 1.8.5, this writes them and their predictions to `samples`."""

import os
import traceback

import numpy as np

SAMPLES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "samples")


def numbers(*shape):
    return np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype("float32")


def classifier(fluid):
    layers = fluid.layers
    x = layers.batch_norm(layers.conv2d(layers.data("image", [3, 8, 8]), 4, 3, padding=1), act="relu")
    y = layers.conv2d(x, 4, 3, padding=1, groups=4, use_cudnn=False, bias_attr=False, act="relu6")
    gate = layers.fc(layers.pool2d(y, pool_type="avg", global_pooling=True), 4, act="hard_sigmoid")
    y = layers.pool2d(x + layers.elementwise_mul(y, gate, axis=0), 3, "max", 2, 1)
    y = layers.dropout(layers.lrn(layers.prelu(layers.hard_swish(y), "channel"), 3), 0.3)
    probabilities = layers.fc(layers.flatten(y), 5, act="softmax")
    return {"image": numbers(2, 3, 8, 8)}, [probabilities, layers.topk(probabilities, 2)[1]]


def segmenter(fluid):
    layers = fluid.layers
    image = fluid.data("image", [None, 3, None, None])
    x = layers.group_norm(layers.conv2d(layers.pad2d(image, [1, 1, 1, 1], "reflect"), 4, 3, 2), 2, act="swish")
    size = layers.slice(layers.shape(image), [0], [2], [4])
    parts = [
        layers.resize_bilinear(layers.adaptive_pool2d(x, 2, "avg"), size),
        layers.resize_nearest(layers.instance_norm(x), scale=2.0, align_corners=False),
        layers.conv2d_transpose(layers.leaky_relu(x, 0.1), 2, filter_size=2, stride=2),
    ]
    scores = layers.transpose(layers.concat(parts, 1), [0, 2, 3, 1])
    return {"image": numbers(2, 3, 8, 12)}, [layers.softmax(scores), layers.argmax(scores, 3)]


def detector(fluid):
    layers = fluid.layers
    image, size = fluid.data("image", [None, 3, 16, 16]), fluid.data("size", [None, 2], "int32")
    x = layers.conv2d(image, 14, 4, 4)
    boxes, scores = layers.yolo_box(x, size, [3, 4, 6, 5], 2, 0.1, 4)
    found = layers.multiclass_nms(boxes, layers.transpose(scores, [0, 2, 1]), 0.2, 20, 5, 0.4, False, 1.0, -1)
    prior, variance = layers.prior_box(x, image, [4.0], aspect_ratios=[1.0], clip=True)
    offsets, classes = layers.split(layers.reshape(layers.transpose(x, [0, 2, 3, 1]), [0, -1, 14]), [4, 10], 2)
    decoded = layers.detection_output(
        offsets, classes, layers.flatten(prior, 3), layers.flatten(variance, 3), keep_top_k=4, score_threshold=0.2
    )
    rois = layers.lod_reset(layers.slice(found, [1], [2], [6]), found)
    feed = {"image": numbers(2, 3, 16, 16), "size": np.array([[16, 16], [12, 14]], "int32")}
    return feed, [found, decoded, layers.roi_align(x, rois, 2, 2, 0.25, 2)]


def tagger(fluid):
    layers = fluid.layers
    vectors = layers.embedding(layers.data("words", [1], dtype="int64", lod_level=1), [10, 4], is_sparse=True)
    forward, _ = layers.dynamic_lstm(layers.fc(vectors, 12), 12)
    backward = layers.dynamic_gru(layers.fc([vectors, forward], 9), 3, is_reverse=True)
    scores = layers.sequence_conv(layers.layer_norm(layers.concat([forward, backward], 1)), 3, act="tanh") * 2.0
    layers.create_parameter([5, 3], "float32", name="transitions")
    tags = layers.crf_decoding(scores, fluid.ParamAttr("transitions"))
    pooled = layers.sequence_pool(scores, "max"), layers.sequence_last_step(forward)
    words = fluid.create_lod_tensor(np.array([[1], [4], [2], [9], [0], [3], [7]]), [[3, 4]], fluid.CPUPlace())
    return {"words": words}, [tags, layers.cos_sim(*pooled), layers.ctc_greedy_decoder(scores, 2)]


# Whether the parameters are in one file.
MODELS = {classifier: False, segmenter: True, detector: True, tagger: True}


def built(fluid, model):
    """The executor, the program, the feed and the targets, with all parameters set to numbers of their own."""
    main, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        feed, targets = model(fluid)
    executor.run(startup)
    for parameter in main.all_parameters():
        values = numbers(*parameter.shape) + 1.5 * parameter.name.endswith("w_2")  # A variance is positive.
        fluid.global_scope().find_var(parameter.name).get_tensor().set(values, fluid.CPUPlace())
    return executor, main, feed, targets


def predictions(executor, program, feed, targets):
    return [np.array(each) for each in executor.run(program, feed, targets, return_numpy=False)]


if __name__ == "__main__":
    from paddle import fluid

    traceback.format_stack = traceback.extract_stack = list  # Each operator would store the paths of this machine.
    for model, is_combined in MODELS.items():
        folder = os.path.join(SAMPLES, "paddle185_" + model.__name__)
        with fluid.scope_guard(fluid.Scope()):
            executor, program, feed, targets = built(fluid, model)
            np.savez(folder + ".npz", *predictions(executor, program.clone(for_test=True), feed, targets))
            params = "__params__" if is_combined else None
            fluid.io.save_inference_model(folder, list(feed), targets, executor, program, None, params)
