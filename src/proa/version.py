"""The release of PaddlePaddle whose API proa follows, for scripts that check it. `proa run --as` chooses it."""

from __future__ import annotations

from proa._engine import release

__all__ = [
    "full_version", "major", "minor", "patch", "rc", "commit", "istaged", "is_tagged", "with_mkl", "cuda_version",
    "cudnn_version", "show", "cuda", "cudnn", "nccl", "xpu", "cinn", "mkl", "tensorrt",
]  # fmt: skip

# These are looked up each time, because importing `paddle.fluid` can change the release.
full_version: str
major: str
minor: str
patch: str

rc = "0"
commit = "Unknown"  # what Paddle says when it was not built from its repository
istaged = is_tagged = True
with_mkl = "OFF"
cuda_version = cudnn_version = "False"


def _numbers() -> dict[str, str]:
    parts = list(map(str, release.of("paddle")))
    return dict(zip(("full_version", "major", "minor", "patch"), (".".join(parts), *parts)))


def __getattr__(name: str) -> str:
    if name not in (numbers := _numbers()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
    return numbers[name]


def show() -> None:
    """Print the release and its parts."""
    for name, value in (_numbers() | {"rc": rc, "cuda": cuda(), "cudnn": cudnn()}).items():
        print(f"{name}: {value}")


def cuda() -> str:
    """The version of this optional library, which is "False" since proa uses none of them.

    >>> paddle.version.cuda()
    'False'
    """
    return "False"


def nccl() -> str:
    """The version of NCCL, which is "0" since proa does not use it."""
    return "0"


def mkl() -> str:
    """Whether MKL is used: "OFF"."""
    return with_mkl


cudnn = xpu = cinn = tensorrt = cuda
