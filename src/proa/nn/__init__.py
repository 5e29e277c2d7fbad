"""Layers, from which networks are built."""

import importlib

from proa._lib.layers.layer import Layer
from proa._lib.parameters import Parameter
from proa._lib.paths import provide
from proa.nn import functional, init, initializer, quant, utils
from proa.nn._activation import (
    CELU,
    ELU,
    GELU,
    GLU,
    SELU,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Maxout,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    RReLU,
    Sigmoid,
    Silu,
    Softmax,
    Softmax2D,
    Softplus,
    Softshrink,
    Softsign,
    Swish,
    Tanh,
    Tanhshrink,
    ThresholdedReLU,
)
from proa.nn._attention import MultiHeadAttention
from proa.nn._clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from proa.nn._common import (
    AlphaDropout,
    Bilinear,
    ChannelShuffle,
    CosineSimilarity,
    Dropout,
    Dropout2D,
    Dropout3D,
    Embedding,
    FeatureAlphaDropout,
    Flatten,
    Fold,
    Identity,
    Linear,
    PairwiseDistance,
    PixelShuffle,
    PixelUnshuffle,
    Unflatten,
    Unfold,
    Upsample,
    UpsamplingBilinear2D,
    UpsamplingNearest2D,
)
from proa.nn._containers import LayerDict, LayerList, ParameterDict, ParameterList, Sequential
from proa.nn._conv import Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from proa.nn._decoding import BeamSearchDecoder, dynamic_decode
from proa.nn._decoding import Decoder as Decoder
from proa.nn._hierarchies import AdaptiveLogSoftmaxWithLoss, HSigmoidLoss
from proa.nn._loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CosineEmbeddingLoss,
    CrossEntropyLoss,
    CTCLoss,
    GaussianNLLLoss,
    HingeEmbeddingLoss,
    KLDivLoss,
    L1Loss,
    MarginRankingLoss,
    MSELoss,
    MultiLabelMarginLoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    NLLLoss,
    PoissonNLLLoss,
    RNNTLoss,
    SmoothL1Loss,
    SoftMarginLoss,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
)
from proa.nn._norm import (
    BatchNorm,
    BatchNorm1D,
    BatchNorm2D,
    BatchNorm3D,
    GroupNorm,
    InstanceNorm1D,
    InstanceNorm2D,
    InstanceNorm3D,
    LayerNorm,
    LocalResponseNorm,
)
from proa.nn._padding import (
    CircularPad1D,
    CircularPad2D,
    CircularPad3D,
    ConstantPad1D,
    ConstantPad2D,
    ConstantPad3D,
    Pad1D,
    Pad2D,
    Pad3D,
    ReflectionPad1D,
    ReflectionPad2D,
    ReflectionPad3D,
    ReplicationPad1D,
    ReplicationPad2D,
    ReplicationPad3D,
    ZeroPad1D,
    ZeroPad2D,
    ZeroPad3D,
)
from proa.nn._pooling import (
    AdaptiveAvgPool1D,
    AdaptiveAvgPool2D,
    AdaptiveAvgPool3D,
    AdaptiveMaxPool1D,
    AdaptiveMaxPool2D,
    AdaptiveMaxPool3D,
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    FractionalMaxPool2D,
    FractionalMaxPool3D,
    LPPool1D,
    LPPool2D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
    MaxUnPool1D,
    MaxUnPool2D,
    MaxUnPool3D,
)
from proa.nn._rnn import GRU, LSTM, RNN, BiRNN, SimpleRNN
from proa.nn._rnn_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from proa.nn._spectral import SpectralNorm
from proa.nn._sync_norm import SyncBatchNorm
from proa.nn._transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from proa.nn.utils import spectral_norm

__all__ = [
    "functional", "init", "initializer", "quant", "utils",
    "Layer",
    "Parameter",
    "Sequential", "LayerList", "ParameterList", "LayerDict", "ParameterDict",
    "ReLU", "Sigmoid", "Tanh", "ReLU6", "LeakyReLU", "ELU", "CELU", "SELU", "GELU", "Silu", "Swish", "Mish", "Softplus",
    "LogSigmoid", "Softsign", "Tanhshrink", "Hardtanh", "Hardswish", "Hardshrink", "Softshrink", "ThresholdedReLU",
    "GLU", "Maxout", "Hardsigmoid", "Softmax", "LogSoftmax", "RReLU", "PReLU",
    "Identity", "Linear", "Bilinear", "Embedding", "Flatten", "Dropout", "Dropout2D", "Dropout3D", "AlphaDropout",
    "FeatureAlphaDropout", "CosineSimilarity", "PairwiseDistance", "Upsample", "PixelShuffle", "PixelUnshuffle",
    "ChannelShuffle",
    "Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose",
    "CrossEntropyLoss", "NLLLoss", "MSELoss", "L1Loss", "SmoothL1Loss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss",
    "MarginRankingLoss", "HingeEmbeddingLoss", "CosineEmbeddingLoss", "SoftMarginLoss", "TripletMarginLoss",
    "LayerNorm", "GroupNorm", "InstanceNorm1D", "InstanceNorm2D", "InstanceNorm3D", "BatchNorm1D", "BatchNorm2D",
    "BatchNorm3D", "BatchNorm", "LocalResponseNorm",
    "Pad1D", "Pad2D", "Pad3D", "ZeroPad1D", "ZeroPad2D", "ZeroPad3D",
    "MaxPool1D", "MaxPool2D", "MaxPool3D", "AvgPool1D", "AvgPool2D", "AvgPool3D", "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D", "AdaptiveMaxPool3D", "AdaptiveAvgPool1D", "AdaptiveAvgPool2D", "AdaptiveAvgPool3D",
    "RNNCellBase", "SimpleRNNCell", "LSTMCell", "GRUCell", "RNN", "BiRNN", "SimpleRNN", "LSTM", "GRU",
    "MultiHeadAttention", "TransformerEncoderLayer", "TransformerEncoder", "TransformerDecoderLayer",
    "TransformerDecoder", "Transformer",
    "ClipGradByValue", "ClipGradByNorm", "ClipGradByGlobalNorm",
    "Softmax2D", "Fold", "Unfold", "Unflatten", "UpsamplingBilinear2D", "UpsamplingNearest2D", "BeamSearchDecoder",
    "dynamic_decode", "AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss", "CTCLoss", "RNNTLoss", "PoissonNLLLoss",
    "GaussianNLLLoss", "MultiMarginLoss", "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss",
    "TripletMarginWithDistanceLoss", "ConstantPad1D", "ConstantPad2D", "ConstantPad3D", "ReflectionPad1D",
    "ReflectionPad2D", "ReflectionPad3D", "ReplicationPad1D", "ReplicationPad2D", "ReplicationPad3D", "CircularPad1D",
    "CircularPad2D", "CircularPad3D", "LPPool1D", "LPPool2D", "FractionalMaxPool2D", "FractionalMaxPool3D",
    "MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "SpectralNorm", "spectral_norm",]  # fmt: skip

# PyTorch's spellings, which Paddle 3.3 has too.
_LOWER_CASE = ("Adaptive", "Circular", "Con", "LPPool", "Reflection", "Replication", "Upsampling", "ZeroPad")
_ALIASES = {
    "Module": "Layer", "ModuleList": "LayerList", "ModuleDict": "LayerDict", "SiLU": "Silu",
    "HuberLoss": "SmoothL1Loss",
    **{f"MaxUnpool{rank}d": f"MaxUnPool{rank}D" for rank in (1, 2, 3)},
    **{f"{name[:-1]}d": name for name in __all__ if name.endswith("D") and name.startswith(_LOWER_CASE)},
}  # fmt: skip
globals().update({alias: globals()[name] for alias, name in _ALIASES.items()})
__all__ += [*_ALIASES, "SyncBatchNorm"]


_FILES = "activation common container conv distance layers loss norm pooling rnn transformer vision"
provide(__name__, {
    " ".join(["layer modules", *(f"layer.{name}" for name in _FILES.split())]): (
        "proa.nn proa.nn._norm proa.nn._conv proa.nn._attention proa.nn._transformer proa._lib.layers.members "
        "proa.nn._declarative"
    ),
    "loss parameter modules.module": "proa.nn",
    "clip": "proa.nn._clip",
    "initializer.lazy_init": "proa",
    "decode": "proa.nn._decoding",
})  # fmt: skip
# Programs search this module's `__dict__` for an activation's name, and a view's is otherwise empty.
vars(importlib.import_module("proa.nn.layer.activation")).update(
    {name: kind for name, kind in globals().items() if getattr(kind, "__module__", "") == ReLU.__module__}
)
