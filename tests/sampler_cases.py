"""The samplers' orders, which `sampler_cases.json` holds. Running this file on Paddle 3.3.1 writes that.

It is not beside its test, since nothing can be imported from a folder named `io`.
"""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

CALLS = ["RandomSampler(range(11))", "DistributedBatchSampler(range(11), 2, 3, 1, shuffle=True)"]
CALLS += [
    f"DistributedBatchSampler(range({size}), 2, 3, {rank}, drop_last={size == 13})"
    for size in (11, 13, 7, 1, 0)
    for rank in range(3)
]


def epochs(call):
    np.random.seed(0)
    sampler = eval(f"io.{call}", {"io": paddle.io})
    return [len(sampler), list(sampler), list(sampler)]


if __name__ == "__main__":
    recorded.write(__file__, {call: epochs(call) for call in CALLS})
