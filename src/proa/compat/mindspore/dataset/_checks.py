"""What programs borrow from the original's checks of datasets' arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX = 2**31 - 1, -(2**31), 2**32 - 1, 2**63 - 1


def check_random_transform_ops(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a constructor whose first argument is a list of transforms."""

    @functools.wraps(method)
    def checked(self: Any, transforms: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(transforms, list) or not all(map(callable, transforms)):
            raise TypeError(f"{type(self).__name__}: expected a list of transforms, got {transforms!r:.80}.")
        if not transforms:
            raise ValueError(f"{type(self).__name__}: the list of transforms is empty.")
        return method(self, transforms, *args, **kwargs)

    return checked
