import pytest
import recorded
from compat.paddle import operator_cases

import proa as paddle

RECORDED = recorded.read(operator_cases.__file__)


@pytest.mark.parametrize("name", operator_cases.CASES)
def test_as_paddle(name):
    recorded.check(operator_cases.CASES[name](), RECORDED[name])


def test_a_wrong_count_of_arguments_is_named():
    with pytest.raises(TypeError, match=r"_C_ops.add takes 2 arguments, got 3"):
        paddle._C_ops.add(1, 2, 3)
