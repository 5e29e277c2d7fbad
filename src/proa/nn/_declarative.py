"""What a layer's code asks before it relies on shapes or values."""

from proa._lib import mode


def in_declarative_mode() -> bool:
    """Whether this thread is turning a layer into a program, as in `jit.save`. `to_static` runs ordinary Python."""
    return mode.only_thread is not None and not mode.in_dynamic_mode()


in_to_static_mode = in_declarative_mode
