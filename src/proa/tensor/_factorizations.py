"""Linear algebra that factorises, as far as `proa` itself offers it."""

__all__: list[str] = []
