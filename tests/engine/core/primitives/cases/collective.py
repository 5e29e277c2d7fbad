import numpy as np
from engine.core.primitives.table import ANY, Case, indices, normal

from proa._engine.core.primitives.collective import all_gather, all_reduce
from proa._engine.core.tensor import scalar
from proa._engine.ir import dtypes


class Twins:
    """Two ranks that hold the same numbers. Real ones are in `tests/distributed`."""

    size, overlaps = 2, True

    def ticket(self, counted=True):
        return scalar(0, dtypes.int64)

    def combine_arrays(self, arrays, how, what, ticket):
        return [array + array if how == "sum" else array.copy() for array in arrays]

    def begin_combining(self, *arguments):
        results = self.combine_arrays(*arguments)
        return lambda: results

    def stack_array(self, array, what, ticket):
        return np.stack([array, array])


TICKET, SHARED = indices(1), {"peers": Twins(), "what": "a test"}

CASES = [
    Case(all_reduce, "sum", [TICKET, normal(3, 5), normal()], expect=lambda _, x, y: [2 * x, np.asarray(2 * y)],
         how="sum", **SHARED),
    Case(all_gather, "rows", [TICKET, normal(3, 5)], dtypes=ANY, derivatives=0, exact=True,
         expect=lambda _, x: np.array([x, x]), **SHARED),
]  # fmt: skip
