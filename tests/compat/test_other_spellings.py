import numpy as np

import proa
from proa import compat

X = np.array([[1.0, 4.0, 2.0, 3.0], [8.0, 5.0, 7.0, 6.0]], "float32")


def test_results_come_as_pytorch_gives_them():
    x = proa.to_tensor(X)
    for found, expected in [
        (compat.max(x, 1), (X.max(1), X.argmax(1))), (compat.min(x, 0, True), ([X.min(0)], [X.argmin(0)])),
        (compat.sort(x, descending=True), (-np.sort(-X), np.argsort(-X))), (compat.median(x, 1), ([2, 6], [2, 3])),
        (compat.split(x, 3, 1), (X[:, :3], X[:, 3:])), (compat.slogdet(x[:, :2]), np.linalg.slogdet(X[:, :2])),
        ((compat.max(x), compat.max(x, -x), compat.nanmedian(x)), (8, X, 4)),
        (compat.unique(x // 4, return_counts=True), np.unique(X // 4, return_counts=True)),
    ]:  # fmt: skip
        for tensor, array in zip(found, expected, strict=True):
            np.testing.assert_allclose(tensor.numpy(), array, 1e-6)
    assert (compat.equal(x, x), compat.equal(x[:1], x[0])) == (True, False)


def test_text_and_bytes():
    assert compat.to_text({b"a": [b"\xc3\xa9", 1]}) == {"a": ["é", 1]}
    assert compat.to_bytes("é") == b"\xc3\xa9"


def test_cuda_says_that_there_is_none():
    assert proa.cuda.is_available() == (proa.cuda.device_count() > 0)
