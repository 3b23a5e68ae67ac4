"""Every container opens, and a bad one gets our error and changes nothing."""

import io
import random
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from chainerlite import nnp
from chainerlite.nnp._files import nntxt
from chainerlite.nnp._limits import Room
from tests.nnp import models
from tests.nnp.building import function, load, network, parameter_bytes, variable
from tests.nnp.models import assert_close, by_hand, mlp, mlp_text, normal, weights

X = normal(5, 4, seed=7)


def hdf5(parameters):
    nnp.save_parameters(buffer := io.BytesIO(), parameters)
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def whole_message():
    message = nntxt.parse(mlp_text(), Room(1 << 30))
    message.MergeFromString(parameter_bytes(weights()))
    return message


def containers():
    text, message = mlp_text().encode(), whole_message()
    return {
        "text and HDF5": {"w.h5": hdf5(weights()), "net.nntxt": text},
        "as Windows saves it": {
            "NET.PROTOTXT": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
            "w.pb": parameter_bytes(weights()),
        },
        "binary": {"all.protobuf": message.SerializeToString()},
        "text with weights": {"all.nntxt": nntxt.written(message).encode()},
        "zip": {
            "model.nnp": zipped(
                {
                    "model/": b"",
                    "model/w.h5": hdf5(weights()),
                    "model/w.h5.optimizer": hdf5({name: 0 * W for name, W in weights().items()}),
                    "model/net.nntxt": text,
                    "__MACOSX/model/._net.nntxt": b"\0\5\26\7",
                }
            )
        },
    }


@pytest.mark.parametrize("container", containers())
@pytest.mark.parametrize("form", [str, Path, Path.read_bytes, lambda p: io.BytesIO(p.read_bytes())])
def test_every_container_opens_in_every_form_and_order(container, form):
    paths = [Path(name) for name in containers()[container]]
    for path in paths:
        path.write_bytes(containers()[container][path.name])
    for order in paths, paths[::-1]:
        archive = nnp.Nnp(*map(form, order))
        assert list(archive.get_parameters()) == list(weights())
        assert_close(archive.get_executor("runtime").execute({"x": X})["y"], by_hand(X)[2])
    assert sorted(Path().iterdir()) == sorted(paths)


def test_text_in_another_encoding_is_an_option_that_the_error_names():
    data = mlp_text().replace('"net"', '"手書き"').encode("cp932")
    with pytest.raises(nnp.NnpError, match=r"Options\(model_encoding="):
        nnp.Nnp(data)
    assert nnp.Nnp(data, options=nnp.Options(encoding="cp932")).get_network_names() == ["手書き"]


@pytest.mark.parametrize("extension", [".h5", ".protobuf", ".pb"])
def test_parameters_keep_their_order_shapes_and_flags_in_files_and_buffers(extension):
    given = {
        "z/W": normal(2, 3).T,
        "scalar": np.float64(2),
        "a/none": np.zeros((0, 2)),
        "é": [1, 2],
    }
    parameters = nnp.load_parameters(parameter_bytes(given))
    parameters["scalar"].need_grad = False
    nnp.save_parameters(f"w{extension}", parameters)
    nnp.save_parameters(buffer := io.BytesIO(), parameters, extension)
    for source in f"w{extension}", buffer.getvalue():
        loaded = nnp.load_parameters(source)
        assert [(k, p.need_grad) for k, p in loaded.items()] == [(k, k != "scalar") for k in given]
        for name, array in given.items():
            np.testing.assert_array_equal(loaded[name].array, np.float32(array), strict=True)


def test_what_a_format_cannot_hold_is_refused_before_anything_is_written():
    with pytest.raises(
        nnp.NnpError, match=r"cannot hold parameters named 'a/b', '/c'; save as \.protobuf"
    ):
        nnp.save_parameters("w.h5", {"a": X, "a/b": X, "/c": X})
    with pytest.raises(nnp.NnpError, match=r"needs the extension .*, got '\.npz'"):
        nnp.save_parameters("w.npz", weights())
    assert not list(Path().iterdir())


def test_missing_parameters_are_named_and_drawn_only_on_request():
    partial = {name: W for name, W in weights().items() if name != "classes/affine/b"}
    archive = load(mlp_text(), partial)
    with pytest.raises(nnp.NnpError, match=r"'classes/affine/b', .*initialize_missing=True"):
        archive.get_executor("runtime")
    assert_close(archive.get_network("net", outputs="h")(X), by_hand(X)[0])
    assert_close(archive.add(hdf5(weights())).get_network("net")(X), by_hand(X)[2])
    net = load(mlp_text(), partial, initialize_missing=True).get_network("net", outputs="scores")
    assert_close(net(X), by_hand(X)[0] @ partial["classes/affine/W"])


@pytest.mark.parametrize(
    ("kind", "shape", "variance"),
    [
        ("NormalAffineGlorot", (300, 100), 2 / 400),
        ("UniformAffineGlorot", (300, 100), 2 / 400),
        ("NormalAffineHeBackward", (300, 100), 2 / 100),
        ("NormalConvolutionGlorot", (80, 40, 3, 3), 2 / (120 * 9)),
        ("NormalConvolutionHe", (80, 40, 3, 3), 2 / (40 * 9)),
        ("NormalCLConvHeBackward", (80, 3, 3, 40), 2 / (80 * 9)),
        ("Uniform", (30000,), 1 / 3),
    ],
)
def test_initializers_have_the_spread_that_their_names_say(kind, shape, variance):
    declared = variable("W", shape, "Parameter", f'initializer {{ type: "{kind}" multiplier: 2 }}')
    text = network("net", {}, {}, declared, function("Identity", "W", "y"))
    W = load(text, initialize_missing=True).get_network("net")().array
    assert np.mean(W**2) == pytest.approx(4 * variance, rel=0.04)


def test_later_parameters_go_into_the_links_and_a_failed_add_changes_nothing():
    archive = mlp()
    net = archive.get_network("net", outputs="scores")
    bad = {"classes/affine/b": np.zeros(2), "new": X, "hidden/affine/W": np.zeros((3, 4))}
    with pytest.raises(nnp.NnpError, match=r"'hidden/affine/W' needs shape \(4, 3\), got \(3, 4\)"):
        archive.add(zipped({"n.nntxt": network("other", {}, {}), "w.h5": hdf5(bad)}))
    assert (archive.get_network_names(), list(archive.get_parameters())) == (
        ["net"],
        list(weights()),
    )
    assert_close(net(X), by_hand(X)[1])
    archive.add(hdf5({"classes/affine/b": weights()["classes/affine/b"] + 1}))
    assert_close(net(X), by_hand(X)[1] + 1)


def test_a_file_with_unknown_functions_can_be_inspected_and_run_up_to_them():
    text = (
        mlp_text()
        .replace('"Tanh"', '"Wobble" wobble_param { size: 3 }')
        .replace('"Softmax"', '"Warp"')
    )
    archive = load(text, weights())
    assert (archive.get_network_names(), len(archive.get_parameters())) == (["net"], 4)
    with pytest.raises(nnp.NnpError, match="unsupported function types: 'Wobble', 'Warp'"):
        archive.get_network("net")
    assert archive.get_network("net", outputs="a")(X).shape == (5, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('input: "x"', 'input: "y"', "form a cycle, on which 'a', 'h', 'scores', 'y' wait"),
        ('output: "h"', 'output: "a"', "Affine 'a' and Tanh 'h' both write 'a'"),
        ('input: "a"', 'input: "b"', "Tanh 'h' reads 'b', which is not one of its variables"),
        ('input: "a"', 'input: "a" input: "a"', "Tanh 'h' needs 1 inputs, got 2"),
        (
            "dim: 4 dim: 3",
            "dim: 3 dim: 4",
            r"'hidden/affine/W' as \(3, 4\), but the data is \(4, 3\)",
        ),
        ("softmax_param", "sofmax_param", "Softmax 'y' sets 'sofmax_param'"),
        ("base_axis", "baseaxis", r"\d+:\d+ : .*AffineParameter.* no field named \"baseaxis\""),
        ('name: "net"', 'name: "Main"', "has no network 'net'; it has 'Main'"),
    ],
)
def test_a_fault_in_a_network_is_named(old, new, message):
    with pytest.raises(nnp.NnpError, match=message):
        load(mlp_text().replace(old, new), weights()).get_network("net")


def linked_hdf5():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.create_dataset("W", (4,), "f", external=[("elsewhere.bin", 0, 16)])
    return buffer.getvalue()


def hollow_hdf5():
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.create_dataset("W", (10**6, 10**6), "f", chunks=(100, 100))
    return buffer.getvalue()


BAD_FILES = {
    "cut.nnp": (lambda: models.BY_NNABLA.read_bytes()[:5000], "not a whole .nnp"),
    "empty.nnp": (bytes, "it is empty"),
    "photos.nnp": (lambda: zipped({"a.png": b"x"}), r"needs a member such as .*, got 'a.png'"),
    "member.nnp": (lambda: zipped({"w.h5": b"x"}), "member 'w.h5': it is not a whole HDF5 file"),
    "lzma.nnp": (lambda: zipped({"n.nntxt": b" "}, zipfile.ZIP_LZMA), "stored or deflated"),
    "bomb.nnp": (lambda: zipped({"w.h5": bytes(10**6 + 1)}), "1,000,001 bytes, .*size_limit"),
    "blank.nnp": (lambda: zipped({"n.nntxt": b" " * 125_001}), "its text expands to 125,001"),
    "short.nntxt": (
        lambda: b'parameter { variable_name: "W" shape { dim: 99999999999 } data: 1 }',
        r"parameter 'W': shape \(99999999999,\) needs 99999999999 values, got 1",
    ),
    "onnx.pb": (lambda: b"\x08\x07\x3a\x00", "holds no network and no parameter"),
    "linked.h5": (linked_hdf5, "its data lies in other files"),
    "hollow.h5": (hollow_hdf5, "it holds less data than its shape"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(name):
    make, message = BAD_FILES[name]
    Path(name).write_bytes(make())
    with pytest.raises(nnp.NnpError, match=f"^'{name}': .*{message}"):
        nnp.Nnp(name, options=nnp.Options(size_limit=10**6))


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, width = chance.randrange(len(data)), chance.choice([1, 4, 30])
        other = chance.randrange(len(data))
        pieces = b"\xff" * width, bytes(width), chance.randbytes(width), data[other : other + width]
        piece = chance.choice(pieces)
        data[at : at + chance.choice([len(piece), len(piece), 0])] = piece
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


def reworded(text, chance):
    """Changes values and keeps the syntax, so that the fault gets past the parser."""
    words = text.split(" ")
    places = [i for i in range(1, len(words)) if words[i - 1].endswith(":")]
    for at in chance.sample(places, chance.choice([1, 1, 3])):
        if words[at].startswith('"'):
            words[at] = chance.choice([words[i] for i in places if words[i].startswith('"')])
        else:
            words[at] = f"{chance.choice([-1, -7, 0, 1, 2, 5, 2**40, -(2**62)])}\n"
    return " ".join(words).encode()


def mutants(seed):
    chance = random.Random(seed)
    whole = zipfile.ZipFile(io.BytesIO(models.BY_NNABLA.read_bytes()))
    text, parameters = whole.read("network.nntxt"), whole.read("parameter.h5")
    yield [reworded(text.decode(), chance), parameters]
    yield [mutated(text, chance), parameters]
    yield [mlp_text().encode(), mutated(hdf5(weights()), chance)]
    yield [mutated(whole_message().SerializeToString(), chance)]
    yield [mutated(zipped({"all.pb": whole_message().SerializeToString()}), chance)]


def use(sources):
    archive = nnp.Nnp(*sources, options=nnp.Options(size_limit=10**7))
    archive.save(io.BytesIO())
    for name in archive.get_executor_names():
        archive.get_executor(name)
    for name in archive.get_network_names():
        net = archive.get_network(name)
        net(*map(net.get_variable, net.inputs))


@pytest.mark.slow
def test_mutated_files_raise_our_error_and_nothing_else():
    outcomes = []
    for sources in (each for seed in range(40) for each in mutants(seed)):
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # from NaNs
                use(sources)
            outcomes.append("ran")
        except nnp.NnpError:
            outcomes.append("refused")
    assert min(outcomes.count("ran"), outcomes.count("refused")) > 10
