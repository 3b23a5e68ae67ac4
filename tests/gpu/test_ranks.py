"""Two ranks whose models are on GPUs."""

import sys

import numpy as np
import pytest

import chainerlite
from tests.distributed.launching import MPIEXEC, launch
from tests.distributed.models import trained, weights


def on_a_gpu(comm):
    gpu = chainerlite.get_device(chainerlite.cuda.cupy.cuda.runtime.getDeviceCount() - 1)
    model = trained(comm, False, np.float32, device=gpu)
    assert all(gpu.is_array_supported(param.grad) for param in model.params())
    np.testing.assert_allclose(weights(model), weights(trained(None, False, "f")), atol=1e-5)
    lazy = weights(trained(comm, True, np.float16, device=gpu))
    np.testing.assert_array_equal(*comm.allgather(lazy))
    x = gpu.send(np.full(2, comm.rank + 1.0))
    assert comm.allreduce(x).get().tolist() == [3, 3]
    assert [each.get()[0] for each in comm.allgather(x)] == [1, 2]
    norm = chainerlite.links.BatchNormalization(2, initial_avg_mean=comm.rank).to_device(gpu)
    chainerlite.distributed.extensions.AllreducePersistent(norm, comm)()
    assert norm.avg_mean.get().tolist() == [0.5, 0.5]
    return model


def on_the_stand_in(comm):
    from tests.gpu.offline import stand_in

    sys.modules["cupy"] = stand_in
    model = on_a_gpu(comm)
    stand_in.counts.clear()
    comm.multi_node_mean_grad(model)
    assert stand_in.counts["waits"] == 1


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(on_the_stand_in, marks=pytest.mark.cuda),
        pytest.param(on_a_gpu, marks=pytest.mark.gpu),
    ],
)
def test_gradients_are_averaged_through_the_host(job):
    if job is on_a_gpu and not MPIEXEC.exists():
        pytest.skip("it needs mpi4py and mpich")
    done = launch(2, job)
    assert done.returncode == 0, done.stderr
