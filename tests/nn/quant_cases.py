"""The bytes of quantised weights. Running this file on Paddle 3.3.1 writes `quant_cases.json`."""

import zlib

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle


def quantized(algo, group):
    weight = paddle.to_tensor(np.random.RandomState(0).randn(128, 32).astype("float16"))
    codes, scale = paddle.nn.quant.weight_quantize(weight, algo, 80, group)
    return [list(codes.shape), zlib.crc32(codes.numpy().tobytes()), scale]


CASES = {
    f"{algo} {group}": lambda algo=algo, group=group: quantized(algo, group)
    for algo in ("weight_only_int8", "weight_only_int4")
    for group in (-1, 64)
}


if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
