"""Viterbi decoding against a search of all paths."""

import itertools

import numpy as np
import pytest
import support

import proa as paddle
from proa.text import ViterbiDecoder, viterbi_decode


@pytest.mark.parametrize("has_ends", [True, False])
def test_the_best_of_all_paths(has_ends):
    random = np.random.default_rng(0)
    potentials, transitions, lengths = random.normal(size=(3, 5, 4)), random.normal(size=(4, 4)), [4, 1, 3]

    def score(row, path):
        ends = transitions[-1, path[0]] + transitions[-2, path[-1]]
        return potentials[row, range(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum() + has_ends * ends

    with support.backend("reference"):
        decoder = ViterbiDecoder(paddle.to_tensor(transitions), has_ends)
        scores, paths = (part.tolist() for part in decoder(paddle.to_tensor(potentials), paddle.to_tensor(lengths)))
    for row, length in enumerate(lengths):
        best, path = max((score(row, list(path)), path) for path in itertools.product(range(4), repeat=length))
        assert scores[row] == pytest.approx(best)
        assert paths[row] == [*path] + [0] * (4 - length)


def test_a_length_beyond_the_steps_is_refused():
    with pytest.raises(ValueError, match="lengths"):
        viterbi_decode(paddle.ones([1, 2, 3]), paddle.ones([3, 3]), paddle.to_tensor([3]))
