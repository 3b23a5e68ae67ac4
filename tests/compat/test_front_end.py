"""``import nnabla`` under ``chainerlite run``: scripts that predict, and what ``check`` says."""

import inspect
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from inspect import Parameter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from PIL import Image

from chainerlite import links as L, nnp
from chainerlite._cli import main
from chainerlite.compat._nnabla.paths import modules
from tests.nnp import building
from tests.nnp.record import DATA
from tests.nnp.table import FAMILIES

nn = modules()["nnabla"]
F, PF, images = nn.functions, nn.parametric_functions, nn.utils.image_utils
save, NnpLoader = nn.utils.save.save, nn.utils.nnp_graph.NnpLoader
NOT_TAKEN = "kwargs n_outputs needs_proto outputs proto".split()
SCRIPTS, ROOT = Path(__file__).parent / "scripts", Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_a_new_scope():
    with nn.parameter_scope("", {}):
        yield


def run(*words):
    command = [sys.executable, "-m", "chainerlite", "run", *words]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, capture_output=True, text=True, env=env)


def run_here(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr


def run_in_nnabla(*words):
    subprocess.run([os.environ["NNABLA_PYTHON"], "-I", *words], check=True)


def assert_same(path, expected):
    with np.load(path) as got, np.load(expected) as wanted:
        assert sorted(got) == sorted(wanted)
        for key in wanted:
            assert got[key].shape == wanted[key].shape, key
            np.testing.assert_allclose(got[key], wanted[key], 1e-4, 1e-5, err_msg=key)


def variable(values):
    return nn.Variable.from_numpy_array(np.array(values, np.float32))


def computed(y):
    y.forward()
    return y.d


def contents(x, y):
    return {
        "networks": [{"name": "net", "batch_size": 1, "outputs": {"y": y}, "names": {"x": x}}],
        "executors": [{"name": "run", "network": "net", "data": ["x"], "output": ["y"]}],
    }


def load_affine(scope="fc"):
    values = {f"{scope}/affine/W": np.float32([[1], [2]]), f"{scope}/affine/b": np.float32([-1])}
    nn.load_parameters(io.BytesIO(building.parameter_bytes(values)), extension=".protobuf")


# Beside nnabla


def test_exported_networks_predict_what_nnabla_did_and_become_links():
    with np.load(DATA / "exported.npz") as file:
        stored = {}
        for key, array in file.items():
            network, name = key.split(":")
            stored.setdefault(network, {})[name] = array
    assert len(stored) == 6
    for network, arrays in stored.items():
        nnp.save_parameters(f"{network}.h5", {k: a for k, a in arrays.items() if "/" in k})
    run_here(SCRIPTS / "exported.py", "predict")
    assert_same("predict.npz", DATA / "exported.npz")
    for network, arrays in stored.items():
        y = nnp.Nnp(f"{network}.nnp").get_executor("runtime").execute({"x": arrays["x"]})["y"]
        np.testing.assert_allclose(y, arrays["y"], 1e-4, 1e-5, err_msg=network)
    links = nnp.Nnp("residual.nnp").get_network("net")
    assert isinstance(links["Convolution_2[1]/conv"], L.Convolution2D)


@pytest.mark.nnabla
def test_nnabla_and_we_predict_the_same_from_each_others_files():
    run_in_nnabla(SCRIPTS / "exported.py", "draw")
    assert_same("draw.npz", DATA / "exported.npz")
    run_here(SCRIPTS / "exported.py", "predict")
    assert_same("predict.npz", "draw.npz")
    run_in_nnabla(SCRIPTS / "exported.py", "load")
    os.rename("load.npz", "theirs.npz")
    run_here(SCRIPTS / "exported.py", "load")
    assert_same("load.npz", "theirs.npz")
    with np.load("theirs.npz") as loaded, np.load("draw.npz") as drawn:
        for key in (key for key in drawn if key.endswith(":y")):
            np.testing.assert_allclose(loaded[key], drawn[key], 1e-4, 1e-5, err_msg=key)


def calls_with_defaults():
    """Yields each row of the converters' table with its settings, and less each in turn."""
    names = {name.replace("_", ""): name for name in F.__all__}
    for row in (row for rows in FAMILIES.values() for row in rows):
        if name := names.get(row.kind.lower()):
            parameters, fields = inspect.signature(getattr(F, name)).parameters, row.all_fields()
            settings = {key: value for key, value in fields.items() if key in parameters}
            optional = [key for key in settings if parameters[key].default is not Parameter.empty]
            for absent in optional, *([key] for key in optional):
                kept = {key: value for key, value in settings.items() if key not in absent}
                if not (kept.get("batch_dims") and "axis" in absent):  # which crashes nnabla
                    yield name, [x.tolist() for x in row.inputs], kept
    x = np.arange(1.0, 25).reshape(1, 2, 3, 4).tolist()
    for name in "rand randint randn rand_beta rand_binomial rand_gamma".split():
        yield name, [], {}
    for name in "dropout random_crop random_erase random_flip random_shift sink".split():
        yield name, [x], {}
    yield from [("random_choice", [x, x], {}), ("clip_by_value", [x], {"min": 2, "max": 5})]


def is_alike(own, real):
    """Compares two signatures. What a None of nnabla's stands for shows only in a call."""
    real = [each for each in real if each[0] not in NOT_TAKEN]
    if real[-1:] == [["kw", "required"]]:
        own, real = own[:1], real[:1]
    pairs = zip(own, real, strict=False)
    return len(own) == len(real) and all(a[0] == b[0] and b[1] in (None, a[1]) for a, b in pairs)


@pytest.mark.nnabla
def test_signatures_defaults_and_results_are_nnablas():
    paths = "functions parametric_functions initializer parameter utils.image_utils".split()
    names = [(f"nnabla.{p}", name) for p in paths for name in modules()[f"nnabla.{p}"].__all__]
    calls = list(calls_with_defaults())
    Path("asked.pickle").write_bytes(pickle.dumps((names, calls)))
    run_here(SCRIPTS / "defaults.py", "ours.json")
    run_in_nnabla(SCRIPTS / "defaults.py", "theirs.json")
    ours, theirs = (json.loads(Path(f"{each}.json").read_text()) for each in ("ours", "theirs"))
    assert [name for name, real in theirs[0].items() if not is_alike(ours[0][name], real)] == []
    compared = set()
    for (name, _, settings), own, real in zip(calls, ours[1], theirs[1], strict=True):
        is_unchecked = isinstance(own, str) and name in (
            "max_pooling_backward",
            "pack_padded_sequence",
        )
        if isinstance(real, str) or is_unchecked:  # the inputs do not fit those settings
            continue
        assert not isinstance(own, str), own
        for key in real["settings"].keys() - settings.keys() - {"stop"}:  # which we leave open
            assert own["settings"][key] == pytest.approx(real["settings"][key]), (name, key)
        is_random = real["settings"].get("dropout") or re.match("rand|dropout|image_aug", name)
        for y, expected in zip(own["outputs"], real["outputs"], strict=True):
            assert np.shape(y) == np.shape(expected), (name, settings)
            if not is_random and (name != "mod2" or settings):  # see Mod2 on whole numbers
                np.testing.assert_allclose(y, expected, 1e-3, 1e-4, err_msg=f"{name} {settings}")
        compared.add(name)
    assert set(F.__all__) - compared == {"bit_shift", "confusion_matrix", "fft", "ifft", "unique"}


IMAGE_CALLS = """
import sys, numpy as np
from nnabla.utils.image_utils import imread, imresize, imsave
ways = [{}, {"grayscale": True}, {"grayscale": True, "num_channels": 1}, {"num_channels": 3},
        {"size": (4, 3), "channel_first": True}, {"size": (9, 8), "interpolate": "bicubic"}]
ys = [imread(f"{mode}.png", **way) for mode in ("L", "P", "RGB", "RGBA") for way in ways]
x = imread("RGB.png", channel_first=True) / 255
imsave("out.png", x, channel_first=True)
ys += [imread("out.png"), imresize(x, (3, 8), "box", True), imresize(x[0], (2, 2), "nearest")]
np.savez(sys.argv[1], **{f"{i} {y.dtype}": y for i, y in enumerate(ys)})
"""


@pytest.mark.nnabla
def test_images_are_read_and_resized_as_nnabla_does():
    image = Image.fromarray(np.random.randint(0, 256, (5, 7, 4), np.uint8))
    for mode in "L", "P", "RGB", "RGBA":
        (image if mode == "RGBA" else image.convert("RGB")).convert(mode).save(f"{mode}.png")
    Path("calls.py").write_text(IMAGE_CALLS)
    run_here("calls.py", "ours.npz")
    run_in_nnabla("calls.py", "theirs.npz")
    assert_same("ours.npz", "theirs.npz")


# The graph


def test_an_image_keeps_its_layout_and_a_bad_one_writes_nothing():
    pixels = np.random.randint(0, 256, (3, 2, 4), np.uint8)
    images.imsave("a.png", pixels, channel_first=True)
    with pytest.raises(ValueError, match="needs uint8, or 0 to 1 with auto_scale, got float64"):
        images.imsave("a.png", pixels + 2.0, channel_first=True)
    np.testing.assert_array_equal(images.imread("a.png", channel_first=True), pixels)
    assert images.imread("a.png", grayscale=True, size=(5, 6)).shape == (6, 5)


@given(basic_indices((3, 4, 2), allow_newaxis=True))
def test_an_index_is_numpys(key):
    values = np.arange(24, dtype=np.float32).reshape(3, 4, 2)
    np.testing.assert_array_equal(computed(variable(values)[key]), values[key], strict=True)


def test_a_result_is_its_own_and_outlives_the_next_forward():
    x = nn.Variable((2,))
    y, results = F.reshape(x, (1, 2)), []
    for value in np.uint8(1), 2.5:
        x.d = value
        results.append(computed(y))
    assert np.concatenate(results).tolist() == [[1, 1], [2.5, 2.5]]


def test_integers_do_not_truncate_what_is_assigned_later():
    x = nn.Variable.from_numpy_array(np.array([1, 2]))
    assert computed(x / 2).tolist() == [0.5, 1]
    x.d = [0.5, 1.5]
    assert x.d.tolist() == [0.5, 1.5]


def test_auto_forward_and_ndarrays_compute_at_once():
    x = variable([-1, 2])
    with nn.auto_forward():
        assert F.relu(x).d.tolist() == [0, 2]
        assert F.nonzero(F.relu(x)).d.tolist() == [[1]]
    assert (F.relu(x.data) + x).data.tolist() == [-1, 4]
    with pytest.raises(nnp.NnpError, match=r"depends on the data; use nn\.auto_forward"):
        F.nonzero(x)


def test_building_a_graph_draws_nothing_and_changes_no_statistics():
    x, mean, var = variable([[1], [3]]), variable([[0]]), variable([[1]])
    y = F.batch_normalization(x + 0 * F.randn(shape=(2, 1)), None, None, mean, var)
    assert (np.random.rand(), mean.d.item()) == (np.random.RandomState(0).rand(), 0)
    np.testing.assert_allclose(computed(y), [[-1], [1]], 1e-4)
    assert mean.d.item() == pytest.approx(0.2)


def test_a_long_chain_runs():
    y = x = variable([0])
    for _ in range(3000):
        y = y + 1
    x.d = 1
    assert computed(y).tolist() == [3001]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.relu(x.d), "needs Variables or NdArrays as inputs, got ndarray"),
        (lambda x: F.max_pooling(x, 2), "kernel must be a sequence of numbers, got 2"),
        (lambda x: F.softmax(x, "last"), "axis must be"),
        (lambda x: F.relu(x, alpha=1), r"relu\(x, inplace=False\): .* argument 'alpha'"),
        (lambda x: F.add2(x, variable([[1, 2]])), r"Add2.* of \(2, 3\), \(1, 2\)"),
        (lambda x: F.interpolate(x), "output_size must be"),
        (lambda x: x[[0]], "needs integers and slices"),
        (lambda x: x.apply(d=None), "must be numbers, got"),
        (lambda x: nn.ext_utils.get_extension_context("tpu"), "ext_name must be 'cpu'"),
    ],
)
def test_a_bad_call_says_what_was_needed(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(nn.Variable((2, 3)))


# Parameters


@pytest.mark.parametrize("use", ["forward", "auto_forward", "save_parameters", "save"])
def test_parameters_that_no_file_gave_are_refused_by_name(use):
    load_affine("Affine")
    x = variable([[1, 1]])
    with pytest.raises(
        nnp.NnpError, match="given the parameters 'Afine/affine/W', 'Afine/affine/b'"
    ):
        with nn.auto_forward(use == "auto_forward"):
            y = PF.affine(x, 1, name="Afine")
        if use == "save":
            save("model.nnp", contents(x, y))
        nn.save_parameters("model.h5") if use == "save_parameters" else y.forward()
    assert not os.listdir()


def test_parameters_may_be_loaded_after_the_graph_and_inside_a_scope():
    with nn.parameter_scope("outer"):
        y = PF.affine(variable([[1, 1]]), 1, name="fc")
        load_affine()
    assert list(nn.get_parameters()) == ["outer/fc/affine/W", "outer/fc/affine/b"]
    nn.clear_parameters()
    assert (computed(y).tolist(), nn.get_parameters()) == ([[2]], {})


def test_a_script_may_bring_its_own_weights():
    x = variable([[1, 1]])
    assert computed(PF.affine(x, 1, w_init=np.ones((2, 1)), name="given")).tolist() == [[2]]
    y = PF.affine(x, 1)
    nn.parameter.get_parameter("affine/W").d = 3
    nn.parameter.get_parameter("affine/b").d[...] = 0
    assert computed(y).tolist() == [[6]]


def test_a_file_that_does_not_fit_changes_nothing():
    W = nn.parameter.get_parameter_or_create("fc/affine/W", initializer=np.zeros((2, 1)))
    nn.parameter.get_parameter_or_create("fc/affine/b", (3,))
    with pytest.raises(nnp.NnpError, match=r"'fc/affine/b' shape \(1,\), but .* has shape \(3,\)"):
        load_affine()
    assert not W.d.any()
    with pytest.raises(ValueError, match=r"'fc/affine/W' needs shape \(3, 1\), but has \(2, 1\)"):
        PF.affine(nn.Variable((1, 3)), 1, name="fc")


# Files


def test_a_loader_gives_what_the_executor_does():
    path, examples = ROOT / "examples/models/low_digits.nnp", np.random.rand(3, 1, 8, 8)
    network = NnpLoader(path).get_network("runtime", batch_size=3)
    network.inputs["x"].rewire_on(variable(examples * 2) / 2)
    expected = nnp.Nnp(path).get_executor("runtime").execute({"x": examples})["y"]
    np.testing.assert_allclose(computed(network.outputs["y"]), expected, atol=1e-6)
    assert network.variables["classes/affine/W"] is nn.get_parameters()["classes/affine/W"]


def test_a_network_without_parameters_waits_for_them():
    x = nn.Variable((1, 2))
    save("net.nntxt", contents(x, PF.affine(x, 1, name="fc")))
    load_affine()  # those of another model, which has the same names
    y = NnpLoader("net.nntxt").get_network("net").outputs["y"]
    with pytest.raises(nnp.NnpError, match="no file has given the parameters 'fc/affine/W'"):
        y.forward()
    load_affine()
    assert computed(y).tolist() == [[-1]]


@pytest.mark.parametrize("path", ["model.nnp", "model.nntxt"])
def test_a_saved_network_keeps_its_constants_and_takes_any_batch(path):
    load_affine()
    x = nn.Variable((1, 2, 2))
    h = F.reshape(x[:, 1], (1, 1, 2)) + F.constant(1, (1, 1, 2))
    save(path, contents(x, PF.affine(h, 1, name="fc") * variable([[10]])), include_params=True)
    examples = np.float32([[[9, 9], [0, 0]], [[9, 9], [1, 0]], [[9, 9], [0, 1]]])
    y = nnp.Nnp(path).get_executor("run").execute({"x": examples})["y"]
    assert y.tolist() == [[20], [30], [40]]


def test_a_batch_that_the_script_has_fixed_is_saved_so():
    x = nn.Variable((2, 3))
    save("model.nnp", contents(x, F.add_n(*F.split(x))))
    assert NnpLoader("model.nnp").get_network("net", batch_size=5).inputs["x"].shape == (2, 3)


# The commands

TRAINING_IMPORTS = """import nnabla as nn, nnabla.solvers as S, nnabla_ext.cudnn
import nnabla.logger as logger; from nnabla.auto_forward import auto_forward
from nnabla.monitor import Monitor; from nnabla.grad import grad
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("S.Adam()", "nnabla.solvers.Adam: nnabla's Python API is here for predicting, not for"),
        ("Monitor('.')", "not for training"),
        ("grad([], [])", "not for training"),
        ("nn.Variable().backward()", "not for training"),
        ("import nnabla.communicators", "not for training"),
        ("from nnabla.utils.load import load", "open the file with nnabla.utils.nnp_graph"),
        ("import nnabla_ext.cuda.init", "nnabla_ext.cuda.init does not exist in chainerlite"),
        ("nn.functions.maxpooling", "the nearest name is max_pooling"),
        ("nn.functions.relu(nn.Variable(), outputs=[])", "unexpected keyword argument 'outputs'"),
    ],
)
def test_check_and_run_refuse_the_same(line, message, capsys):
    Path("script.py").write_text(TRAINING_IMPORTS + line)
    assert main(["check", "script.py"]) == 1
    problem, _, _ = capsys.readouterr().out.splitlines()
    assert problem.startswith("script.py:4: ") and message in problem
    done = run("script.py")
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_check_passes_scripts_that_run():
    Path("script.py").write_text(TRAINING_IMPORTS + "logger.info(nn.__version__)")
    assert main(["check", "script.py", str(SCRIPTS)]) == 0
    assert run("script.py").stderr.endswith("[nnabla][INFO]: 1.39.0\n")


def test_the_guides_examples_print_what_they_say():
    shutil.copy(ROOT / "examples/models/low_digits.nnp", ".")
    guide = (ROOT / "docs/nnp-scripts.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert examples
    for code in examples:
        Path("example.py").write_text(code)
        done = run("example.py")
        assert done.stdout.splitlines() == re.findall(r"  # (.*)", code), done.stderr


def test_check_names_a_package_that_would_stop_a_script_from_starting(capsys):
    Path("own.py").write_text("")
    Path("infer.py").write_text("import nnabla, numpy, own\nfrom no_such_package import a, b\n")
    assert main(["check", "infer.py"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "infer.py:2: no_such_package is not installed, so the script cannot start",
        "1 problem in 1 file",
        "Run it with: chainerlite run infer.py",
    ]
