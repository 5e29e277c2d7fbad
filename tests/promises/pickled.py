"""`python pickled.py FILE` writes proa's own objects as a program may have stored them."""

import pickle
import sys

import proa

layer = proa.nn.Linear(1, 2)
layer.set_state_dict({"weight": proa.to_tensor([[1.0, 2.0]]), "bias": proa.to_tensor([3.0, 4.0])})
with open(sys.argv[1], "wb") as file:
    pickle.dump({"state": layer.state_dict(), "half": proa.to_tensor(1.5, "bfloat16"), "dtype": proa.int8}, file)
