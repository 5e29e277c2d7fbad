"""Probability distributions, and maps between them."""

from proa._lib.paths import provide as _provide
from proa.distribution._base import Distribution, ExponentialFamily, kl_divergence, register_kl
from proa.distribution._continuous_bernoulli import ContinuousBernoulli
from proa.distribution._discrete import Bernoulli, Binomial, Categorical, Geometric, Multinomial, Poisson
from proa.distribution._gamma import Beta, Chi2, Dirichlet, Exponential, Gamma
from proa.distribution._location_scale import Cauchy, Gumbel, Laplace, LogNormal, Normal, StudentT, Uniform
from proa.distribution._multivariate import LKJCholesky, MultivariateNormal
from proa.distribution._transformed import Independent, TransformedDistribution
from proa.distribution._transforms import (
    AbsTransform,
    AffineTransform,
    ChainTransform,
    ExpTransform,
    IndependentTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
)

__all__ = [
    "AbsTransform", "AffineTransform", "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "ChainTransform",
    "Chi2", "ContinuousBernoulli", "Dirichlet", "Distribution", "ExpTransform", "Exponential", "ExponentialFamily",
    "Gamma", "Geometric", "Gumbel", "Independent", "IndependentTransform", "LKJCholesky", "Laplace", "LogNormal",
    "Multinomial", "MultivariateNormal", "Normal", "Poisson", "PowerTransform", "ReshapeTransform", "SigmoidTransform",
    "SoftmaxTransform", "StackTransform", "StickBreakingTransform", "StudentT", "TanhTransform", "Transform",
    "TransformedDistribution", "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip

_FILES = """
    bernoulli beta binomial categorical cauchy chi2 continuous_bernoulli dirichlet distribution exponential
    exponential_family gamma geometric gumbel independent kl laplace lkj_cholesky lognormal multinomial
    multivariate_normal normal poisson student_t transformed_distribution uniform
"""
_provide(__name__, {_FILES: __name__, "transform": f"{__name__}._transforms"})
