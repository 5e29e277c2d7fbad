"""Layers, from which networks are built."""

from proa.nn import functional, initializer, utils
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
    Identity,
    Linear,
    PairwiseDistance,
    PixelShuffle,
    PixelUnshuffle,
    Upsample,
)
from proa.nn._containers import LayerDict, LayerList, ParameterDict, ParameterList, Sequential
from proa.nn._conv import Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from proa.nn._layer import Layer
from proa.nn._loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CosineEmbeddingLoss,
    CrossEntropyLoss,
    HingeEmbeddingLoss,
    KLDivLoss,
    L1Loss,
    MarginRankingLoss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    SoftMarginLoss,
    TripletMarginLoss,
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
from proa.nn._padding import Pad1D, Pad2D, Pad3D, ZeroPad1D, ZeroPad2D, ZeroPad3D
from proa.nn._parameter import Parameter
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
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from proa.nn._rnn import GRU, LSTM, RNN, BiRNN, SimpleRNN
from proa.nn._rnn_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from proa.nn._transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)

__all__ = [
    "functional", "initializer", "utils",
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
]  # fmt: skip
