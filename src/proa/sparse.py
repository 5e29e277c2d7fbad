"""Sparse tensors are not built. These names let a package that mentions them be imported."""

from proa._lib.unsupported import unsupported

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]

sparse_coo_tensor = unsupported("paddle.sparse.sparse_coo_tensor", "there are no sparse tensors. Use a dense one.")
sparse_csr_tensor = unsupported("paddle.sparse.sparse_csr_tensor", "there are no sparse tensors. Use a dense one.")
