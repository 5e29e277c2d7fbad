"""The logger. `GLOG_v` sets its level, from 0 for debugging to 4; at first it shows warnings and worse."""

import logging
import os

__all__ = ["debug", "info", "warning", "error", "critical", "get_level", "get_log_config"]

_LEVELS = {"0": logging.DEBUG, "1": logging.INFO, "2": logging.WARNING, "3": logging.ERROR, "4": logging.CRITICAL}

_logger = logging.getLogger("mindspore")
_logger.setLevel(_LEVELS.get(os.environ.get("GLOG_v", "2"), logging.WARNING))  # noqa: SIM112
_handler = logging.StreamHandler()
_handler.setFormatter(logging.Formatter("[%(levelname)s] %(asctime)s [%(filename)s:%(lineno)d] %(message)s"))
_logger.addHandler(_handler)
_logger.propagate = False

debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical


def get_level() -> str:
    """The level, as `GLOG_v` gives it."""
    return str(_logger.level // 10 - 1)


def get_log_config() -> dict[str, str]:
    """The logger's settings."""
    return {"GLOG_v": get_level(), "GLOG_logtostderr": "1"}


def _LogActionOnce(logger: object, key: str, no_warning: bool = False) -> object:
    """A decorator that would silence repeated warnings."""
    return lambda function: function


def _get_logger() -> logging.Logger:
    return _logger
