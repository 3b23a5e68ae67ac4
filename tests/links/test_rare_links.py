"""The rarer links start, compute, learn and save as Chainer's do."""

import numpy as np
import pytest

import chainerlite
from chainerlite import links as L
from tests.data.rare_links import CASES, NUMBERS, X, results


@pytest.mark.parametrize("number", range(len(CASES)), ids=[name for name, _, _ in CASES])
def test_a_seeded_link_gives_chainers_numbers(number):
    found = results(chainerlite, number)
    with np.load(NUMBERS) as file:
        expected = {key: file[key] for key in file if key.startswith(f"{number} ")}
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, 1e-3, 2e-4, err_msg=key)


def test_the_probabilities_of_a_huffman_trees_words_sum_to_1():
    tree = L.BinaryHierarchicalSoftmax.create_huffman_tree({0: 9, 1: 1, 2: 2, 3: 4})
    assert tree == (((1, 2), 3), 0)
    link = L.BinaryHierarchicalSoftmax(4, tree)
    losses = [link(X[:1], np.int32([word])).item() for word in range(4)]
    assert np.exp(np.negative(losses)).sum() == pytest.approx(1)


def test_mixed16_keeps_a_normalization_in_float32():
    with chainerlite.using_config("dtype", chainerlite.mixed16):
        linear, normalization = L.Linear(4, 2), L.BatchNormalization(2)
    assert (linear.W.dtype, normalization.gamma.dtype) == (np.float16, np.float32)
    assert normalization(linear(X.astype(np.float16))).dtype == np.float16
