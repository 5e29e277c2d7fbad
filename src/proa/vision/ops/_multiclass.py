"""The last step of most detectors, which Paddle offers only as an internal operator. It works in NumPy."""

from __future__ import annotations
