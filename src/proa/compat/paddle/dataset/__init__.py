"""Readers of the data sets that Paddle 1.x shipped. Their files are found or downloaded as those of `vision`."""

from proa.compat.paddle.dataset import (
    cifar,
    common,
    conll05,
    flowers,
    image,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
    wmt14,
    wmt16,
)

__all__ = [
    "common",
    "mnist",
    "cifar",
    "flowers",
    "uci_housing",
    "image",
    "imdb",
    "imikolov",
    "movielens",
    "conll05",
    "wmt14",
    "wmt16",
]
