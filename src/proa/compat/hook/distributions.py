"""What `importlib.metadata` says of the frameworks that proa stands in for."""

from __future__ import annotations

import importlib.metadata
from pathlib import Path
from typing import Any

from proa._engine import release


class StandIn(importlib.metadata.Distribution):
    """A distribution with no files, whose version is the release that proa follows."""

    def __init__(self, name: str, framework: str) -> None:
        self._name, self._framework = name, framework

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        version = release.text_of(release.of(self._framework))
        return f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {version}\nSummary: Provided by proa\n"

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parents[3] / path
