"""proa: a training framework with the API of PaddlePaddle 3."""

from proa._version import __version__ as __version__
