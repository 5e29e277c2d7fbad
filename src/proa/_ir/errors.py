"""Errors for bad input. Each is also the built-in error that a Paddle program would catch."""


class ShapeError(ValueError):
    """Shapes that do not fit the operation."""


class AxisError(ValueError, IndexError):
    """An axis that the tensor does not have."""


class DTypeError(TypeError, ValueError):
    """An element type that the operation does not take."""


class RangeError(IndexError, ValueError):
    """A label or an index outside its range."""
