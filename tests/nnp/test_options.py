"""Options is an immutable value, and what is wrong with one is told when it is made."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from chainerlite import get_device, nnp
from chainerlite.backend import _cupy
from chainerlite.inference._options import chosen_device
from chainerlite.nnp import Context, Device, DeviceType, Node, Options, TraceLevel
from tests.nnp import building

CPU = Device(DeviceType.CPU)
EVERY_FIELD = {
    "graph": b"\1" * 10_000,
    "weights": Path("weights.h5"),
    "batch_size": 8,
    "feature_limit": 3,
    "devices": (CPU, Device(DeviceType.CPU, 1)),
    "uses_gpu": False,
    "input_nodes": (Node("x", (-1, 3), "float32"),),
    "output_nodes": (Node("y"), Node("z")),
    "output_indexes": (1,),
    "trace_level": TraceLevel.MODEL_TRACE,
    "gpu_metrics": ("time",),
    "disable_framework_auto_tuning": True,
    "context": Context(),
    "size_limit": 1000,
    "function_limit": 10,
    "initialize_missing": True,
    "encoding": "cp932",
    "model_encoding": "cp1252",
    "resize_images": True,
    "scale_images": False,
    "cache_limit": 5,
}


@pytest.fixture
def gpus(monkeypatch):
    """Returns a function that says how many GPUs there are."""

    def have(count):
        monkeypatch.setattr(_cupy, "missing", lambda n=0: None if n < count else f"needs GPU {n}")

    return have


def test_the_defaults(gpus):
    gpus(0)
    options = Options()
    assert (options.batch_size, options.feature_limit) == (1, 10)
    assert options.trace_level is TraceLevel.NO_TRACE
    assert options.disable_framework_auto_tuning is options.uses_gpu is False
    assert options.graph is options.weights is options.context is None
    assert options.input_nodes == options.output_nodes == options.output_indexes == ()
    assert options.gpu_metrics == ()
    assert options.devices == (CPU,)
    gpus(1)
    assert (str(options.devices), options.uses_gpu) == ("[cuda:0]", True)
    assert Options(devices=[]).devices == options.devices


def test_a_batch_size_of_zero_reads_as_one():
    assert Options(batch_size=0).batch_size == 1


def test_each_keyword_sets_its_own_field_alone():
    assert list(inspect.signature(Options).parameters) == list(EVERY_FIELD)
    for name, value in EVERY_FIELD.items():
        options = Options(devices="cpu") | Options(**{name: value})
        for other in EVERY_FIELD:
            expected = value if other == name else getattr(Options(devices="cpu"), other)
            assert getattr(options, other) == expected, (name, other)
    with pytest.raises(TypeError, match="batchsize"):
        Options(batchsize=2)
    with pytest.raises(TypeError):
        Options(2)


def test_the_right_side_wins_only_where_it_sets_a_field():
    first = Options(batch_size=8, feature_limit=3, disable_framework_auto_tuning=True)
    both = first | Options(batch_size=1, context=Context())
    assert (both.batch_size, both.feature_limit) == (1, 3)
    assert both.disable_framework_auto_tuning
    assert first.batch_size == 8
    assert first | Options() == first == Options() | first
    with pytest.raises(TypeError):
        first | {"batch_size": 2}


def test_devices_and_uses_gpu_are_one_setting(gpus):
    gpus(2)
    second = Options(devices="cuda:1")
    assert (Options(uses_gpu=False) | second).devices == (Device("cuda", 1),)
    assert (second | Options(uses_gpu=False)).devices == (CPU,)
    assert (second | Options(devices="cpu")).devices == (CPU,)
    assert str(Options(uses_gpu=True).devices) == "[cuda:0]"
    assert Options(devices=["cpu", "cuda:1"]).uses_gpu
    with pytest.raises(ValueError, match=r"uses_gpu=False contradicts devices \[cuda:1\]"):
        Options(devices="cuda:1", uses_gpu=False)


def test_it_cannot_change_and_shares_no_list():
    nodes, shape, graph = ["x"], [1, 2], bytearray(b"abc")
    options = Options(input_nodes=nodes, output_nodes=[Node("y", shape)], graph=graph)
    nodes.append("z"), shape.append(3), graph.clear()
    assert options == Options(input_nodes="x", output_nodes=Node("y", (1, 2)), graph=b"abc")
    for name in *EVERY_FIELD, "other":
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(options, name, 2)
        with pytest.raises(AttributeError):
            delattr(options, name)


def test_it_is_a_value():
    options = Options(**EVERY_FIELD | {"context": None})
    twin = pickle.loads(pickle.dumps(options))
    assert {options: 1}[twin] == 1
    assert twin != options | Options(batch_size=2)
    assert (Options(batch_size=5) | pickle.loads(pickle.dumps(Options()))).batch_size == 5
    assert pickle.loads(pickle.dumps(Options(context=Context(deadline=5)))).context.deadline == 5
    assert copy.deepcopy(Options(context=(event := threading.Event()))).context is event
    assert "graph=<10,000 bytes>" in repr(options)
    assert len(repr(options)) < 600


def test_making_one_imports_no_cupy():
    code = (
        "import sys; from chainerlite import nnp; from chainerlite.backend import _cupy\n"
        "from chainerlite.inference._options import chosen_device\n"
        "o = nnp.Options() | nnp.Options(batch_size=2); repr(o), hash(o), nnp.Nnp(options=o)\n"
        "assert chosen_device(o) is None and not _cupy._import.cache_info().misses\n"
        "o.devices; assert _cupy._import.cache_info().misses"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_a_batch_size_that_was_given_replaces_the_files():
    text = building.network("n", {"x": (-1, 2)}, {}, building.function("Tanh", "x", "y"))
    assert building.load(text).get_network("n").batch_size == 2
    assert building.load(text, batch_size=1).get_network("n").batch_size == 1
    assert chosen_device(Options(devices="cpu:1")) == get_device(-1)


def test_the_numbers_and_names_of_the_types():
    assert [(int(kind), f"{kind}") for kind in DeviceType] == [(1, "cpu"), (2, "cuda")]
    assert DeviceType.CUDA_DEVICE is DeviceType.CUDA
    names = "NO APPLICATION MODEL FRAMEWORK ML_LIBRARY SYSTEM_LIBRARY HARDWARE FULL".split()
    for number, name in enumerate(names):
        for spelling in number, name.lower(), f"{name}_TRACE":
            level = Options(trace_level=spelling).trace_level
            assert (level, str(level)) == (number, f"{name}_TRACE")
    device = Device(DeviceType.CUDA, 1)
    assert (device.type, device.id, str(device)) == (2, 1, "cuda:1")
    with pytest.raises(ValueError, match="type must be one of CPU, CUDA"):
        Device(3)


def test_the_ways_to_name_devices(gpus):
    gpus(2)
    for given in (
        "CPU, cuda:1",
        [-1, 1],
        ["@numpy", "@cupy:1"],
        [get_device(-1), (DeviceType.CUDA, 1)],
        [DeviceType.CPU, "gpu:1"],
    ):
        assert str(Options(devices=given).devices) == "[cpu:0,cuda:1]"
    assert str(Options(devices=(DeviceType.CUDA, 1)).devices) == "[cuda:1]"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Options(devices=["cpu", "cuda:0"]),
        lambda: Options(uses_gpu=True),
        lambda: Options.from_mapping({"device_count": {"gpu": 1}}),
        lambda: Options.from_env({"CHAINERLITE_PREDICTOR_DEFAULT_DEVICE": "cuda"}),
    ],
)
def test_every_way_to_ask_for_a_gpu_checks_that_there_is_one(gpus, make):
    gpus(0)
    with pytest.raises(RuntimeError, match=r"Options: .*needs GPU 0"):
        make()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, -1) for name in ("batch_size", "trace_level", "output_indexes", "size_limit")],
        *[(name, 0) for name in ("feature_limit", "function_limit", "graph", "input_nodes")],
        *[("batch_size", value) for value in (2.0, "2", True)],
        *[("devices", value) for value in ("tpu", "cpu:-1", -2, 1.5, ["cpu", "cpu:0"])],
        *[("trace_level", value) for value in (8, "loud", True)],
        *[("encoding", value) for value in ("utf-9", "rot13", 8)],
        ("weights", b""),
        ("output_nodes", ["y", "y"]),
        ("output_indexes", [0, 0]),
        ("gpu_metrics", "time,flop_count_sp"),
        ("uses_gpu", "no"),
        ("initialize_missing", 1),
        ("disable_framework_auto_tuning", "false"),
        ("context", 5),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=f"Options: .*{name}"):
        Options(**{name: value})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Node(0),
        lambda: Node("x", 3),
        lambda: Node("x", (-2, 3)),
        lambda: Node("x", (-1, -1)),
        lambda: Node("x", dtype="text"),
        lambda: Device("cpu", -1),
        lambda: Context(-1),
        lambda: Context(np.nan),
        lambda: Context(deadline="noon"),
    ],
)
def test_a_bad_part_is_refused(make):
    with pytest.raises((TypeError, ValueError), match=r"^(Node|Device|Context).* got "):
        make()


def test_a_mapping_gives_each_field_from_its_own_key():
    assert Options.from_mapping(EVERY_FIELD) == Options(**EVERY_FIELD)
    configured = Options.from_mapping(
        {"predictor.batch_size": "4", "predictor.gpu_metrics": "memory, time"}
    )
    assert configured == Options(batch_size=4, gpu_metrics=["memory", "time"])
    assert configured.feature_limit == 10
    request = {"input_nodes": [{"key": "x", "shape": [3]}]}
    assert Options.from_mapping(request).input_nodes == (Node("x", (3,)),)


def test_the_unset_fields_of_a_request_overwrite_nothing():
    request = {"batch_size": 0, "feature_limit": "0", "gpu_metrics": "", "trace_level": 0}
    request |= {"device_count": {}, "default_device": "", "graph": None}
    assert Options.from_mapping(request) == Options()
    said = {"trace_level": "NO_TRACE", "uses_gpu": False, "output_indexes": "0"}
    assert Options.from_mapping(said) == Options(trace_level=0, uses_gpu=False, output_indexes=0)


def test_a_device_count_is_no_id_and_has_one_order(gpus):
    gpus(2)
    for counts in {"GPU": 2, "Cpu": 1}, {"cpu": 1, "tesla": 1, "other": 1, "none": 0}:
        devices = Options.from_mapping({"device_count": counts, "default_device": "x"}).devices
        assert str(devices) == "[cpu:0,cuda:0,cuda:1]"
    for word, expected in ("cuda", "[cuda:0]"), ("", "[cuda:0]"), ("other", "[cpu:0]"):
        assert str(Options.from_mapping({"default_device": word}).devices) == expected


def test_the_environment_is_read_only_on_request(monkeypatch):
    texts = {
        "BATCH_SIZE": "16",
        "DEVICE_COUNT": "cpu=2",
        "OUTPUT_NODES": "a, b",
        "TRACE_LEVEL": "3",
        "DISABLE_FRAMEWORK_AUTO_TUNING": "Yes",
    }
    for key, text in texts.items():
        monkeypatch.setenv(f"CHAINERLITE_PREDICTOR_{key}", text)
    assert nnp.Options().batch_size == 1
    assert Options.from_env() == Options(
        batch_size=16,
        devices="cpu:0,cpu:1",
        output_nodes=["a", "b"],
        trace_level="framework",
        disable_framework_auto_tuning=True,
    )


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("BATCH_SIZE", "many", "CHAINERLITE_PREDICTOR_BATCH_SIZE must be an integer, got 'many'"),
        ("BATCH_SIZE", "-1", "batch_size must be 0 or more"),
        ("BATCH", "1", "'CHAINERLITE_PREDICTOR_BATCH' is no option; they are .*'batch_size'"),
        ("USES_GPU", "maybe", "must be true or false"),
        ("DEVICE_COUNT", "cpu", "must be such as cpu=1"),
        ("DEVICE_COUNT", "cpu=-1", "must be 0 or more"),
        ("DEVICE_COUNT", f"cpu={10**12}", "may be up to"),
    ],
)
def test_a_bad_variable_is_refused(key, text, message):
    with pytest.raises(ValueError, match=message):
        Options.from_env({f"CHAINERLITE_PREDICTOR_{key}": text})
