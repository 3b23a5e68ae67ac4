"""The sampler follows its link to a GPU, and bad labels there give NaN."""

import numpy as np

from chainerlite import Chain, functions as F, links as L
from chainerlite.backend import get_device_from_array

X = np.ones((2, 3), "f")


def test_the_sampler_moves_with_its_link_and_not_with_a_twin(gpu, no_waiting):
    model = Chain(loss=L.NegativeSampling(3, [0, 4, 0], 2))
    twin = model.copy("share").to_device(gpu)
    with no_waiting():
        _, words = twin.loss(*gpu.send([X, np.array([0, 2])]), return_samples=True)
    assert get_device_from_array(words) == gpu
    assert words.tolist() == [[0, 1, 1], [2, 1, 1]]
    assert (twin.loss.sampler.use_gpu, model.loss.sampler.use_gpu) == (True, False)
    assert type(twin.to_cpu().loss.sampler.sample(2)) is np.ndarray


def test_a_crf_link_labels_whole_sequences_as_on_the_host(gpu, no_waiting):
    link, xs = L.CRF1d(3, np.eye(3)[[1, 2, 0]]), [X[:1], np.eye(3, dtype="f")]
    _, expected = link.argmax(xs, transpose=True)
    loss = link(xs, expected, transpose=True).item()
    link, xs = link.to_device(gpu), gpu.send(xs)
    with no_waiting():
        _, paths = link.argmax(xs, transpose=True)
        found = link(xs, paths, transpose=True)
    assert [path.tolist() for path in paths] == [path.tolist() for path in expected]
    np.testing.assert_allclose(found.item(), loss, rtol=1e-5)


def test_a_bad_label_gives_nan_without_a_wait(gpu, no_waiting):
    x, t, square, words = gpu.send([X, np.array([1, -2]), X.T @ X, np.ones((2, 2), "i")])
    with no_waiting():
        losses = [
            F.hinge(x, t, reduce="no")[:, 0],
            F.crf1d(square, [x, x], [t, t], "no"),
            F.negative_sampling(x, t, square, lambda shape: words, 1, "no"),
        ]
        precision, _ = F.precision(x, t, 3)
    assert [np.isnan(loss.array.get()).tolist() for loss in losses] == [[False, True]] * 3
    assert np.isnan(precision.array.get()).all()
