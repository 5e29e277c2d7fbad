"""The checksums and outputs are those of Paddle 3.3.1's models."""

import importlib
import zlib

import numpy as np
import pytest

import proa
from proa.vision import models


def weights(model):
    for seed, (key, tensor) in enumerate(model.state_dict().items()):
        shape = tensor.shape
        noise = np.random.RandomState(seed).standard_normal(shape)
        if len(shape) > 1:
            noise *= (2 / np.prod(shape[1:]) if len(shape) == 4 else 1 / shape[0]) ** 0.5
        else:
            noise = 1 + abs(noise) / 4 if key.endswith("_variance") else noise / 10 + 0.8 * key.endswith("weight")
        yield key, noise.astype("float32")


@pytest.mark.parametrize(
    ("name", "options", "checksum", "outputs"),
    [
        ("LeNet", {}, 0x3431F9A5, [0.75801, 6.1862, 3.3493]),
        ("resnet18", {}, 0xB69389E9, [0.29882, 0.34139, 0.97679]),
        ("resnet34", {}, 0x302BD215, None),
        ("resnet50", {}, 0x1D746EA0, [2.1791, 0.60594, 1.5126]),
        ("resnext50_32x4d", {}, 0xE732C392, None),
        ("wide_resnet50_2", {}, 0x040BDB6F, None),
        ("vgg11", {"batch_norm": True, "num_classes": 0}, 0x57B6FE2A, [0.1863, 0.28461, 0.1651]),
        ("vgg16", {}, 0xA3943639, None),
        ("mobilenet_v1", {"scale": 0.35}, 0xE34EEAE5, [0.00648, -0.14318, 0.15271]),
        ("mobilenet_v2", {"scale": 0.35}, 0x9A9728B3, [-0.13249, -0.18069, 0.18687]),
        ("mobilenet_v3_small", {}, 0x2637C11F, [0.025521, 0.26106, 0.13116]),
        ("mobilenet_v3_large", {"scale": 0.35}, 0xB65EF011, [-0.0053615, 0.19787, 0.12454]),
        ("alexnet", {"num_classes": 0}, 0xF89944EE, [2.7755, 2.393, 1.4935]),
        ("alexnet", {}, 0xBF66960E, None),
        ("squeezenet1_0", {}, 0x4DCC3896, [0.0, 0.71235, 0.94058]),
        ("squeezenet1_1", {}, 0x7CBB74CB, [0.0, 0.19245, 0.54276]),
        ("densenet121", {}, 0xE73E3F7C, [-0.077721, 0.0011817, 0.15673]),
        ("densenet161", {}, 0x706DD73E, None),
        ("googlenet", {}, 0xF71E67FC, None),
        ("googlenet", {"num_classes": 0, "with_pool": False}, 0x22DE12B8, [0.0, 0.0, 12.544]),
        ("inception_v3", {}, 0xC5009782, [-0.20946, -0.11126, 0.12858]),
        ("shufflenet_v2_x0_25", {}, 0x07A593B2, [0.0074655, -0.077131, 0.18321]),
        ("shufflenet_v2_swish", {}, 0x06963076, [-0.052502, 0.070255, 0.12579]),
        ("shufflenet_v2_x2_0", {}, 0xE9A8A7C4, None),
    ],
)
def test_keys_shapes_and_outputs_are_paddles(name, options, checksum, outputs):
    model = getattr(models, name)(**options)
    assert zlib.crc32(repr([(key, tensor.shape) for key, tensor in model.state_dict().items()]).encode()) == checksum
    if outputs:
        model.set_state_dict(dict(weights(model)))
        model.eval()
        side = {"LeNet": 28, "alexnet": 64, "googlenet": 64, "inception_v3": 75}.get(name, 32)
        image = np.random.RandomState(0).standard_normal([1, 1 if name == "LeNet" else 3, side, side])
        result = model(proa.to_tensor(image, "float32"))
        result = (result[0] if name == "googlenet" else result).numpy().ravel()
        np.testing.assert_allclose([result[0], result[-1], result.std()], outputs, rtol=1e-4, atol=1e-5)


def test_a_model_without_its_head_gives_features():
    image = proa.ones([1, 3, 64, 64])
    assert models.resnet18(num_classes=0)(image).shape == [1, 512, 1, 1]
    assert models.mobilenet_v2(num_classes=0, with_pool=False)(image).shape == [1, 1280, 2, 2]


@pytest.mark.parametrize("name", ["resnet50", "vgg16", "mobilenet_v3_small", "densenet121"])
def test_pretrained_is_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=f"{name}: pretrained=True"):
        getattr(models, name)(pretrained=True)


@pytest.mark.parametrize(
    "path",
    ["models.mobilenetv2:MobileNetV2", "models.alexnet:AlexNet", "datasets.mnist:MNIST", "image:image_load"],
)
def test_paddles_file_paths_import(path):
    module, name = path.split(":")
    assert getattr(importlib.import_module(f"proa.vision.{module}"), name) is getattr(proa.vision, name)
    assert callable(models.alexnet)
