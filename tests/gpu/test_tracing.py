"""A trace replays on a GPU as it does on the host."""

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, links as L, why_not_traced
from chainerlite.backend._arrays import to_host


class Tagger(chainerlite.Chain):
    def __init__(self):
        super().__init__(embed=L.EmbedID(9, 4), norm=L.BatchNormalization(4), out=L.Linear(4, 3))

    def forward(self, words):
        h = F.permutate(self.embed(words), np.int32([1, 0]), 1)
        return self.out(F.relu(self.norm(F.sum(h, 1))))


class Static(Tagger):
    forward = chainerlite.static_graph(Tagger.forward)


def test_a_static_graph_trains_as_the_plain_one(gpu):
    def trained(kind):
        np.random.seed(0)
        optimizer = chainerlite.optimizers.SGD().setup(model := L.Classifier(kind()).to_device(gpu))
        for _ in range(5):
            batch = np.random.randint(9, size=(4, 2)), np.random.randint(3, size=4)
            optimizer.update(model, *gpu.send(batch))
        return model

    static, plain = trained(Static), trained(Tagger)
    assert why_not_traced(static) == []
    assert static.predictor._lite_traces.cache.popitem()[1].compiled
    np.testing.assert_array_equal(*[to_host(m.predictor.embed.W.array) for m in (static, plain)])


@pytest.mark.parametrize("size", [None, 2])
def test_a_predictor_of_a_link_agrees_with_the_host(gpu, size):
    model = Tagger()
    on_gpu, on_host = (
        chainerlite.Predictor(model, chainerlite.Options(devices=each, batch_size=size))
        for each in (int(gpu), "cpu")
    )
    for words in np.random.randint(9, size=(4, 5, 2)):
        np.testing.assert_allclose(on_gpu(words), on_host(words), atol=1e-5)
    assert why_not_traced(on_gpu) == []
