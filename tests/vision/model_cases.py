"""The models' keys and outputs, which `model_cases.json` holds. Running this file on Paddle 3.3.1 writes that."""

import re
import zlib

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

KEYED = """
LeNet(); resnet18(); resnet34(); resnet50(); resnext50_32x4d(); wide_resnet50_2(); vgg16()
vgg11(batch_norm=True, num_classes=0); mobilenet_v1(scale=0.35); mobilenet_v2(scale=0.35); mobilenet_v3_small()
mobilenet_v3_large(scale=0.35); alexnet(); alexnet(num_classes=0); squeezenet1_0(); squeezenet1_1(); densenet121()
densenet161(); googlenet(); googlenet(num_classes=0, with_pool=False); inception_v3(); shufflenet_v2_x0_25()
shufflenet_v2_swish(); shufflenet_v2_x2_0()
"""
RUN = """
LeNet(); resnet18(num_classes=20); resnet50(num_classes=20); vgg11(batch_norm=True, num_classes=0, with_pool=False)
mobilenet_v1(scale=0.35, num_classes=20); mobilenet_v2(scale=0.35, num_classes=20); mobilenet_v3_small(num_classes=20)
mobilenet_v3_large(scale=0.35, num_classes=20); alexnet(num_classes=0); squeezenet1_0(num_classes=20)
squeezenet1_1(num_classes=20); densenet121(num_classes=20); googlenet(num_classes=20); inception_v3(num_classes=20)
shufflenet_v2_x0_25(num_classes=20); shufflenet_v2_swish(num_classes=20)
"""
KEYED, RUN = (re.split("; |\n", calls.strip()) for calls in (KEYED, RUN))


def weights(model):
    for seed, (key, tensor) in enumerate(model.state_dict().items()):
        shape = tensor.shape
        noise = np.random.RandomState(seed).standard_normal(shape)
        if len(shape) > 1:
            noise *= (2 / np.prod(shape[1:]) if len(shape) == 4 else 1 / shape[0]) ** 0.5
        else:
            noise = 1 + abs(noise) / 4 if key.endswith("_variance") else noise / 10 + 0.8 * key.endswith("weight")
        yield key, noise.astype("float32")


def checksum(call):
    """Of all keys and shapes, in order. They are thousands, and must be equal exactly."""
    state = eval(f"paddle.vision.models.{call}").state_dict()
    return zlib.crc32(repr([(key, list(tensor.shape)) for key, tensor in state.items()]).encode())


def outputs(call):
    model, name = eval(f"paddle.vision.models.{call}"), call.partition("(")[0]
    model.set_state_dict(dict(weights(model)))
    model.eval()
    side = {"LeNet": 28, "alexnet": 64, "googlenet": 224, "inception_v3": 75}.get(name, 32)
    image = np.random.RandomState(0).standard_normal([1, 1 if name == "LeNet" else 3, side, side])
    return model(paddle.to_tensor(image, "float32"))


if __name__ == "__main__":
    keys = {f"keys of {call}": checksum(call) for call in KEYED}
    recorded.write(__file__, keys | {call: outputs(call) for call in RUN})
