"""The release of PaddlePaddle whose API proa follows, for scripts that check it."""

__all__ = ["full_version", "major", "minor", "patch", "rc"]

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
