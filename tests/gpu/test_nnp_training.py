"""A file's solvers, monitors and Trainer give on a GPU what they give on the host."""

import numpy as np
import pytest

from chainerlite import nnp
from chainerlite.backend._arrays import to_host
from tests.nnp import nnabla_runs, recipes, solver_cases
from tests.nnp.runs import RESTLESS, by_nnabla, config, expect_the_unbroken_run, logged, trained

EACH_KIND = {kind: case for case, (kind, _, _) in solver_cases.CASES.items()}


@pytest.mark.parametrize("case", EACH_KIND.values())
def test_a_solver_steps_as_nnablas_does(gpu, tmp_path, case):
    arrays = trained(tmp_path, case, gpu)
    assert all(isinstance(each, gpu.xp.ndarray) for each in arrays)
    np.testing.assert_allclose(list(map(to_host, arrays)), by_nnabla(case), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("project", ["every_solver", "adversarial"])
def test_a_run_that_nnabla_began_ends_as_its_unbroken_one(gpu, project):
    nnabla_runs.replay(project)
    (archive := nnp.Nnp("model.nntxt", "weights.h5")).get_network("Main").to_device(gpu)
    archive.get_trainer("stopped", resume=True, quiet=True).run()
    expect_the_unbroken_run("stopped")


def test_a_file_trains_and_resumes_as_on_the_host(gpu, tmp_path):
    path = recipes.write(tmp_path, config(2), *RESTLESS)
    for name, device, stops in ("host", -1, [2]), ("gpu", gpu, [1, 2]):
        np.random.seed(0)
        for epochs in stops:
            (archive := nnp.Nnp(path)).get_network("Main").to_device(device)
            archive.get_trainer(tmp_path / name, max_epoch=epochs, resume=True).run()
    assert logged(tmp_path / "gpu") == [pytest.approx(x, 1e-4) for x in logged(tmp_path / "host")]
    ours, theirs = (recipes.values(nnp.Nnp(tmp_path / n / "results.nnp")) for n in ("gpu", "host"))
    np.testing.assert_allclose(ours["one/W"], theirs["one/W"], atol=1e-4)
