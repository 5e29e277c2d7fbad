"""Writes the folder `checkpoint` beside this file. Run it with Paddle 3.3.1."""

from pathlib import Path

import paddle

state = {"net": {"w": paddle.arange(6, dtype="float32").reshape([2, 3])}, "step": paddle.to_tensor([7])}
paddle.distributed.save_state_dict(state, str(Path(__file__).with_name("checkpoint")))
