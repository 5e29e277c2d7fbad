"""Operations for detection."""

__all__: list[str] = []
