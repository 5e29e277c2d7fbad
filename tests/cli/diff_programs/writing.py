"""Changes the files of its folder in the usual ways, and makes sure that it sees what it did."""

import bz2
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle

assert Path("old/kept.txt").read_text() == "mine"
with open("old/kept.txt", "a") as file:
    file.write(" and more")
assert Path("old/kept.txt").read_text() == "mine and more"
bz2.open("packed.bz2", "w").close()
os.replace("old/kept.txt", "old/moved.txt")
assert os.listdir("old") == ["moved.txt"]
shutil.rmtree("old")
assert not os.path.exists("old")
os.makedirs("old/new")
np.save("old/new/array.npy", [1])
assert np.load("old/new/array.npy") == 1 and os.listdir("old") == ["new"]
paddle.save({"x": paddle.ones([2]) * 2}, "weights.pdparams")
assert paddle.load("weights.pdparams")["x"].tolist() == [2, 2]
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
subprocess.run([sys.executable, "-c", f"open({sys.argv[1]!r}, 'a').write('{child.pid} ')"], check=True)
