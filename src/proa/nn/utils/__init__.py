"""Functions on the parameters of a network, and on their gradients."""

from proa._lib.paths import provide
from proa.nn.utils._parameters import clip_grad_norm_, clip_grad_value_, parameters_to_vector, vector_to_parameters
from proa.nn.utils._reparameterize import remove_weight_norm, weight_norm
from proa.nn.utils.spectral_norm_hook import spectral_norm

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters",
    "weight_norm", "remove_weight_norm", "spectral_norm",
]  # fmt: skip

provide(__name__, {"transform_parameters weight_norm_hook": __name__})
