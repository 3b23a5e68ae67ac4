"""The kernels on several threads: the same bits, forks, other Python threads, and the default."""

import contextlib
import ctypes
import multiprocessing
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from chainerlite._kernels import (
    activation,
    arithmetic,
    convolution,
    layout,
    lstm,
    native,
    normalization,
    pooling,
    products,
    softmax,
    threads,
    updates,
)
from chainerlite._kernels.frozen import FrozenConvolution
from tests.kernels.cases import assert_same, random, using, window_of

pytestmark = pytest.mark.skipif(
    native.built() is None or os.name == "nt", reason="there are no threads without the C kernels"
)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
FASTEST = native.available()[-1]


@contextlib.contextmanager
def with_threads(count):
    previous = threads.get_num_threads()
    threads._use(count)
    try:
        yield
    finally:
        threads._use(previous)


def convolutions(batch, inputs, outputs, size, stride, groups):
    window = window_of((size, size), (3, 3), (stride, stride), (1, 1), (1, 1))
    x, gy = random((batch, inputs, size, size)), random((batch, outputs, *window.out_size))
    W, b = random((outputs, inputs // groups, 3, 3)), random([outputs])
    return lambda: [
        convolution.convolve(x, W, b, window, groups),
        FrozenConvolution(W, b, groups, (0.0, np.inf))(x, window, gy),
        convolution.input_gradient(gy, W, window, groups),
        convolution.weight_gradient(x, gy, window, groups),
    ]


def matrices(*shape):
    *stack, rows, depth, width = shape
    a, b = random((*stack, rows, depth), "F"), random((*stack, depth, width), "CF"[rows < 50])
    bias = random([width])
    return lambda: [products.product_in_c(a, b, bias) if native.library else a @ b + bias]


def passes():
    window = window_of((40, 40), (3, 3), (2, 2), (1, 1), (1, 1))
    images, (x, g) = random((7, 21, 40, 40)), random((2, 3001, 52))
    values, labels = random([52]), np.arange(3001) % 52

    def compute():
        y, picks = pooling.max_pool(images, window)
        stepped, m, v = x.copy(), g.copy(), abs(g) + 1
        hp = {"beta1": 0.8, "beta2": 0.9, "eps": 0.01, "eta": 0.7, "weight_decay_rate": 0.2}
        updates.adam_step(hp, 0.1, None, g, stepped, m, v)
        gates, (c, h) = x.copy(), np.empty((2, 3001, 13), np.float32)
        lstm.forward(gates, g, x[:, :13].copy(), c, h)
        return [
            *(y, pooling.put_picks(y, picks, window), stepped, gates, h),
            *(pooling.sum_pool(images, window, 9), pooling.spread(y, window, 9)),
            *(*normalization.moments(x + 1), normalization.affine(x, values, values, values)),
            *(
                normalization.normalize_rows(x, values, values, 1e-5)[0],
                *softmax.cross_entropy(x, labels),
            ),
            *(activation.tanh(x), softmax.softmax(x, (1,)), layout.contiguous(x.T)),
        ]

    return compute


def backward_passes():
    (x, g), (a, b, c, d) = random((2, 3001, 52)), random((4, 52))
    y, column = np.tanh(x), random((3001, 1))
    c_before, cell, gy, gh, gc_after = random((5, 3001, 13))

    def compute():
        plain, heavy, velocity = x.copy(), x.copy(), y.copy()
        updates.sgd_step({"lr": 0.1}, g, plain)
        updates.momentum_sgd_step({"lr": 0.1, "momentum": 0.8}, g, heavy, velocity)
        gc, slopes = gc_after.copy(), np.empty_like(x)
        lstm.backward(y, c_before, cell, gy, gh, gc, slopes)
        return [
            *(plain, heavy, velocity, gc, slopes, activation.tanh_gradient(y, g)),
            *(*normalization.centered_sums(g, a, x, b), normalization.affine(x, a, b, c, g, d)),
            *normalization.normalized_rows_gradients(g, x, a, 1e-5, None),
            *(
                products.sum_over(x, (1,)),
                products.running_sum(x, 1),
                arithmetic.multiply(x, column),
            ),
            products.scatter_add((9, 3001), (np.arange(52) % 9,), x.T),
            softmax.softmax_gradient(y, g, (1,)),
        ]

    return compute


JOBS = {
    "many windows": lambda: convolutions(5, 15, 21, 30, 1, 1),
    "many tiles": lambda: convolutions(5, 19, 21, 31, 1, 1),
    "tiles of many filters": lambda: convolutions(1, 150, 230, 11, 1, 1),
    "few rows": lambda: matrices(32, 300, 410),
    "many filters": lambda: convolutions(1, 150, 230, 9, 2, 1),
    "groups": lambda: convolutions(1, 150, 210, 9, 1, 3),
    "depthwise": lambda: convolutions(3, 70, 70, 33, 2, 70),
    "few inputs": lambda: convolutions(9, 3, 20, 40, 2, 1),
    "a product": lambda: matrices(301, 300, 410),
    "a stack of products": lambda: matrices(3, 7, 50, 40, 45),
    "passes": passes,
    "backward passes": backward_passes,
}


def bits(arrays):
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("kind", native.available()[1:])
@pytest.mark.parametrize("job", JOBS)
def test_any_number_of_threads_gives_the_same_bits(job, kind):
    compute, results = JOBS[job](), []
    for count in 1, 2, 3, 16:
        with using(kind), with_threads(count):
            results.append(bits(compute()))
    assert all(each == results[0] for each in results)
    with with_threads(3):
        assert_same(kind, compute)


def test_python_threads_call_kernels_at_once_while_the_number_changes():
    compute = JOBS["many windows"]()

    def call(i):
        if i % 5 == 0:
            threads._use(1 + i % 4)
        return bits(compute())

    with using(FASTEST), with_threads(3), ThreadPoolExecutor(4) as pool:
        expected = bits(compute())
        assert all(each == expected for each in pool.map(call, range(24)))


def python(code, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    env = inherited | {"CHAINERLITE_KERNELS": FASTEST} | variables
    code = f"from chainerlite._kernels import threads\n{code}"
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)


@on_linux
def test_workers_start_on_first_use_and_again_after_a_fork():
    code = """
import os, numpy as np
from chainerlite._kernels.activation import relu
def report():
    before = len(os.listdir("/proc/self/task"))
    total = int(relu(np.ones(1 << 20, "f")).sum())
    print(len(os.listdir("/proc/self/task")) > before, total, flush=True)
report()
if os.fork():
    os.wait()
report()
"""
    done = python(code, CHAINERLITE_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")
    assert (done.stdout, done.stderr) == ("True 1048576\n" * 3, "")


@on_linux
def test_sleeping_workers_are_woken_for_the_next_job():
    code = """
import os, pathlib, re, time, numpy as np
from chainerlite._kernels.activation import relu
x, before = np.ones(1 << 20, "f"), set(os.listdir("/proc/self/task"))
relu(x)
(worker,) = set(os.listdir("/proc/self/task")) - before
status = pathlib.Path(f"/proc/self/task/{worker}/status")
def asleep():
    while "(sleeping)" not in (text := status.read_text()):
        time.sleep(0.01)
    return re.findall("ctxt_switches.*", text)
switches = asleep()
relu(x)
print(asleep() != switches)
"""
    assert python(code, CHAINERLITE_NUM_THREADS="2").stdout == "True\n"


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it needs FE_UPWARD's value"
)
def test_workers_round_as_the_calling_thread_does():
    compute, fesetround = JOBS["a product"](), ctypes.CDLL(None).fesetround
    with using(FASTEST), with_threads(4):
        nearest = bits(compute())  # which starts the workers
        fesetround(0x800)
        try:
            results = [bits(compute()) for _ in range(20)]
            with with_threads(1):
                upward = bits(compute())
        finally:
            fesetround(0)
    assert upward != nearest and all(each == upward for each in results)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_NUM_THREADS": "5,2", "OPENBLAS_NUM_THREADS": "1"}, 5),
        ({"OMP_NUM_THREADS": "5", "CHAINERLITE_NUM_THREADS": "7"}, 7),
        ({"OMP_NUM_THREADS": "many", "OPENBLAS_NUM_THREADS": "3"}, 3),
        ({}, None),
    ],
)
def test_the_environment_asks_for_a_number(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert threads._asked_for() == expected


def test_a_huge_number_is_cut_to_what_the_pool_holds():
    with using(FASTEST), with_threads(10**6):
        assert threads.get_num_threads() == native.library.MAX_THREADS


def test_a_bad_number_is_refused():
    assert "must be an integer of 1 or more" in python("", CHAINERLITE_NUM_THREADS="0").stderr
    with pytest.raises(ValueError, match="1 or more"):
        threads.set_num_threads(0)
    with pytest.raises(TypeError, match="integer"):
        threads.set_num_threads(1.5)


@pytest.mark.parametrize(
    ("quota", "ranks", "expected"),
    [("max 100", "", 16), ("250 100", "", 3), ("-1 100", "5", 3), ("max 100", "32", 1)],
)
def test_the_default_is_a_share_of_the_cores(monkeypatch, tmp_path, quota, ranks, expected):
    (tmp_path / "quota").write_text(quota)
    monkeypatch.setattr(threads, "_QUOTA_FILES", [["absent"], [tmp_path / "quota"]])
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", ranks)
    monkeypatch.setattr(multiprocessing.current_process(), "name", "MainProcess")
    assert threads._fair_share() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "setting", "expected"),
    [("fork", "_use", "1"), ("spawn", "_use", "1"), ("fork", "set_num_threads", "3")],
)
def test_a_worker_process_has_one_thread_unless_a_number_was_chosen(method, setting, expected):
    code = f"""
import multiprocessing
threads.{setting}(3)
with multiprocessing.get_context("{method}").Pool(1) as pool:
    print(pool.apply(threads.get_num_threads))
"""
    assert python(code).stdout.strip() == expected
