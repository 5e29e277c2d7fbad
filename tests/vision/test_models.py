import importlib

import pytest
import recorded
from vision import model_cases

import proa
from proa.vision import models

RECORDED = recorded.read(model_cases.__file__)


@pytest.mark.parametrize("call", model_cases.KEYED)
def test_keys_and_shapes_are_paddles(call):
    assert model_cases.checksum(call) == RECORDED[f"keys of {call}"]


@pytest.mark.parametrize("call", model_cases.RUN)
def test_outputs_are_paddles(call):
    recorded.check(model_cases.outputs(call), RECORDED[call], atol=5e-5)


def test_a_model_without_its_head_gives_features():
    image = proa.ones([1, 3, 64, 64])
    assert models.resnet18(num_classes=0)(image).shape == [1, 512, 1, 1]
    assert models.vgg11(num_classes=0)(image[..., :32, :32]).shape == [1, 512, 7, 7]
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
