"""Training in several processes."""

__all__: list[str] = []
