"""Errors for bad input. Each is also the built-in error that a Paddle program would catch."""


class ShapeError(ValueError):
    """Shapes that do not fit the operation."""


class AxisError(ValueError, IndexError):
    """An axis that the tensor does not have."""


class DTypeError(TypeError, ValueError):
    """An element type that the operation does not take."""


class DivisionError(ZeroDivisionError, ValueError):
    """An integer divided by zero."""


class RangeError(IndexError, ValueError):
    """A label or an index outside its range."""


class NonFiniteError(FloatingPointError, RuntimeError):
    """A NaN or an infinity that the numerics check found, in result number `index` of an op."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index
