"""A Network moves to a GPU, and the file's parameters stay views of its links."""

import numpy as np

from chainerlite import links as L, nnp, optimizers
from tests.nnp import models

IMAGES, LABELS = models.normal(6, 1, 8, 8), np.arange(6, dtype=np.int32) % 3


def test_a_file_is_fine_tuned_executed_and_saved_there(gpu):
    archive = nnp.Nnp(models.BY_NNABLA)
    parameters, runner = archive.get_parameters(), archive.get_executor("runtime")
    on_host = runner.execute({"x": IMAGES})["y"]
    net = archive.get_network("training", outputs="scores").to_device(gpu)
    np.testing.assert_allclose(runner.execute({"x": IMAGES})["y"], on_host, atol=1e-5)
    net["classes/affine"] = L.Linear(None, 3)
    model = L.Classifier(net)
    optimizers.SGD().setup(model).update(model, gpu.send(IMAGES), gpu.send(LABELS))
    W, link = parameters["classes/affine/W"], net["classes/affine"]
    with gpu.create_context():
        W.array[5, 1], W.grad[5, 1], parameters["block1/bn/mean"].array[0, 2] = 7, 8, 9
    assert (link.W.array.get()[1, 5], link.W.grad.get()[1, 5]) == (7, 8)
    assert net["block1/bn"].avg_mean.get()[2] == 9
    archive.save("model.nnp")
    there = runner.execute({"x": gpu.send(IMAGES)})["y"]
    here = nnp.Nnp("model.nnp").get_executor("runtime").execute({"x": IMAGES})["y"]
    np.testing.assert_allclose(there.get(), here, atol=1e-5)
