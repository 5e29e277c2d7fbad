"""What an editor or a type checker knows of `Tensor` and `Layer`."""

import re
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PROGRAM = """
import proa

class Net(proa.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.linear = proa.nn.Linear(2, 2)

x = proa.exp(proa.to_tensor([1.0])) * 2
x.reshape(1, 1).sum(dim=0, keepdim=True).numpy().item()
Net().linear.weight.stop_gradient = True
Net().state_dict()
x.resahpe([1])
x.mean().bakward()
Net().paramters()
Net().linear.evl()
"""


def test_the_stub_is_current(tmp_path):
    subprocess.run([sys.executable, REPOSITORY / "tools/members.py", tmp_path / "members.pyi"], check=True)
    kept = REPOSITORY / "src/proa/_engine/core/members.pyi"
    assert (tmp_path / "members.pyi").read_text("utf-8") == kept.read_text("utf-8"), "Run python tools/members.py"


def test_a_misspelt_method_fails_and_right_ones_pass(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "--follow-imports=silent", tmp_path / "program.py"]
    errors = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True).stdout.splitlines()
    found = [re.sub(r'.*error: "(\w+)" has no attribute "(\w+)".*', r"\1.\2", line) for line in errors]
    assert found == ["Tensor.resahpe", "Tensor.bakward", "Net.paramters", "Linear.evl"]
