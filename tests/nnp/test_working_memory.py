"""A buffer with an initializer lasts from pass to pass, and networks share it by its name."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from chainerlite import nnp
from tests.nnp import nnabla_runs, recipes
from tests.nnp.building import executor, function, load, network, variable
from tests.nnp.runs import as_bytes, expect_the_unbroken_run

pytestmark = pytest.mark.usefixtures("no_plots")


def memory(name, shape, value):
    return variable(name, shape, more=f'initializer {{ type: "Constant" multiplier: {value} }}')


def test_virtual_adversarial_training_ends_as_in_nnabla():
    nnabla_runs.replay("adversarial")
    nnp.Nnp("model.nntxt", "weights.h5").get_trainer("out", quiet=True).run()
    expect_the_unbroken_run("out")


def test_it_resumes_to_the_bit_with_noise_that_is_drawn():
    nnabla_runs.write("adversarial", epochs=2)
    fed = 'data_variable { variable_name: "n" data_name: "n" }'
    drawn = 'generator_variable { variable_name: "n" type: "Normal" multiplier: 1 }'
    Path("model.nntxt").write_text(Path("model.nntxt").read_text().replace(fed, drawn))

    def run(out, epochs, seed):
        np.random.seed(seed)
        archive = nnp.Nnp("model.nntxt", "weights.h5")
        archive.get_trainer(out, max_epoch=epochs, resume=True, quiet=True).run()
        return as_bytes(archive)

    run("parts", 1, 0)
    assert run("parts", 2, 1) == run("whole", 2, 0) != run("other", 2, 1)


@pytest.mark.parametrize("size", [4, 2])
def test_one_executor_leaves_the_worst_noise_for_the_next(size):
    nnabla_runs.write("adversarial")
    archive, w = nnp.Nnp("model.nntxt", "weights.h5"), recipes.weights()
    archive.get_executor("noise").execute()
    x, n = recipes.rows(size)[0], recipes.rows(size, seed=2)[0]
    archive.get_executor("estimate").execute({"x": x, "n": n})
    (reader := archive.get_executor("noise")).set_batch_size(size)

    def scaled(r):
        return 0.5 * r / np.linalg.norm(r, axis=1, keepdims=True)

    h, moved = (np.tanh(each @ w["one/W"] + w["one/b"]) for each in (x, x + scaled(n)))
    gradient = ((moved - h) @ w["two/W"] @ w["two/W"].T * (1 - moved**2)) @ w["one/W"].T
    assert_allclose(reader.execute()["r"], scaled(gradient), atol=1e-4)


def test_what_one_network_computes_into_it_another_reads():
    shapes, kept = {"x": (-1, 1), "y": (-1, 1)}, memory("m", (-1, 1), 7)
    archive = load(
        network("Set", shapes, {}, kept, function("Identity", "x", "m"))
        + network("Get", shapes, {}, kept, function("Add2", "x m", "y"))
        + executor("set", "Set", ["x"], ["m"])
        + executor("get", "Get", ["x"], ["y"])
    )
    x = np.float32([[1], [2]])
    assert archive.get_executor("get").execute({"x": x})["y"].tolist() == [[8], [9]]
    archive.get_executor("set").execute({"x": (given := 10 * x)})
    given[...] = 0
    assert archive.get_executor("get").execute({"x": x})["y"].tolist() == [[11], [22]]


def test_an_optimizer_that_lists_it_trains_it():
    square = function("PowScalar", "m", "loss", val=2)
    archive = load(
        network("Main", {"loss": (-1, 1)}, {}, memory("m", (-1, 1), 4), square, batch_size=1)
        + recipes.optimizer(trains=["m"], on=(), columns={})
    )
    assert [archive.get_optimizer("O").update(i) for i in range(3)] == [16, 4, 1]
