"""A saved file describes the links as they now are. With ``-m nnabla``, the real one agrees."""

import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from chainerlite import Sequential, functions as F, links as L, nnp, optimizers
from tests.nnp import models
from tests.nnp.building import function, load, network
from tests.nnp.models import assert_close, mlp, normal

IMAGES = normal(32, 1, 8, 8)
CHANGES = {
    "none": dict,
    "a new last layer": lambda: {"classes/affine": L.Linear(None, 7)},
    "without its bias": lambda: {"classes/affine": L.Linear(None, 3, nobias=True)},
    "a new block with a bias and a stride": lambda: {
        "block2/conv": L.Convolution2D(None, 6, 2, stride=2),
        "block2/bn": L.BatchNormalization(6, eps=0.1, use_gamma=False),
        "classes/affine": L.Linear(None, 4),
    },
}


def fine_tuned(change):
    """Saves model.nnp, and returns what its executor should give."""
    archive = nnp.Nnp(models.BY_NNABLA)
    net = archive.get_network("training", outputs="scores")
    for scope, link in CHANGES[change]().items():
        net[scope] = link
    model = L.Classifier(net)
    optimizers.Adam().setup(model).update(model, IMAGES, np.arange(32, dtype=np.int32) % 3)
    archive.save("model.nnp")
    return archive.get_executor("runtime").execute({"x": IMAGES})["y"]


def declared(archive, name):
    return {key: each.shape for key, each in archive._catalog.graph(name).variables.items()}


@pytest.mark.parametrize("change", CHANGES)
def test_every_network_is_saved_with_its_new_shapes(change):
    expected, archive = fine_tuned(change), nnp.Nnp("model.nnp")
    np.testing.assert_array_equal(
        archive.get_executor("runtime").execute({"x": IMAGES})["y"], expected
    )
    for name in archive.get_network_names():
        net, shapes = archive.get_network(name), declared(archive, name)
        list(map(net.get_variable, net.inputs))
        computed = {key: net.get_variable(key).shape for key in shapes}
        assert computed == {key: archive._catalog.graph(name).shape(key, 32) for key in shapes}
        assert shapes["scores"] == (-1, expected.shape[1])
    listed = archive._catalog.message("executor", "runtime").parameter_variable
    assert {each.variable_name for each in listed} == set(archive.get_parameters())


IN_NNABLA = """
import numpy as np
from nnabla.utils import load, nnp_graph

load.load(["model.nnp"], prepare_data_iterator=False)
loader = nnp_graph.NnpLoader("model.nnp")
loader.get_network("training")
net = loader.get_network("runtime")
net.inputs["x"].d = np.load("x.npy")
net.outputs["y"].forward()
np.save("y.npy", net.outputs["y"].d)
"""


@pytest.mark.nnabla
@pytest.mark.parametrize("change", CHANGES)
def test_nnabla_computes_the_same_from_a_fine_tuned_file(change):
    expected = fine_tuned(change)
    np.save("x.npy", IMAGES)
    subprocess.run([os.environ["NNABLA_PYTHON"], "-I", "-c", IN_NNABLA], check=True)
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)


def test_a_target_follows_the_layer_that_it_is_compared_with():
    weights = {"fc/W": normal(4, 2)}
    steps = function("Affine", "x fc/W", "y", base_axis=1), function("SquaredError", "y t", "loss")
    buffers = {"x": (-1, 4), "t": (-1, 2), "y": (-1, 2), "loss": (-1, 2)}
    archive = load(network("net", buffers, weights, *steps), weights)
    archive.get_network("net")["fc"] = L.Linear(4, 3)
    archive.save("model.nnp")
    shapes = declared(nnp.Nnp("model.nnp"), "net")
    assert shapes["t"] == shapes["loss"] == (-1, 3)


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (lambda: Sequential(L.Linear(3, 2), F.relu), "needs a Linear, got a Sequential; save_npz"),
        (lambda: L.Linear(None, 2), "'classes/affine/W' has no values yet"),
        (lambda: L.Linear(9, 2), r"Affine 'scores' of \[\(2, 3\), \(9, 2\)"),
    ],
)
def test_a_link_that_the_file_cannot_describe_leaves_the_old_file_whole(link, message):
    archive = mlp()
    archive.save("model.nnp")
    before = Path("model.nnp").read_bytes()
    archive.get_network("net")["classes/affine"] = link()
    with pytest.raises(nnp.NnpError, match=message):
        archive.save("model.nnp")
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_other_members_settings_and_the_way_to_a_dataset_survive():
    Path("old").mkdir()
    Path("old/train.csv").touch()
    mlp().add(
        b'training_config { max_epoch: 3 save_best: true } dataset { name: "d" uri: "train.csv" }'
    ).save("old/model.nnp")
    with zipfile.ZipFile("old/model.nnp", "a") as file:
        file.writestr("notes.txt", "mine")
    nnp.Nnp("old/model.nnp").save("model.nnp")
    archive = nnp.Nnp("model.nnp")
    assert archive.get_training_config()[:3] == (3, 0, True)
    assert archive._catalog.message("dataset", "d").uri == "old/train.csv"
    with zipfile.ZipFile("model.nnp") as file:
        assert file.read("notes.txt") == b"mine"


def test_names_that_hdf5_cannot_hold_are_saved_as_protobuf():
    weights = {"/a/": normal(3), "/a//": normal(3, seed=1)}
    load(network("net", {}, weights, function("Sub2", list(weights), "y")), weights).save("m.nnp")
    assert_close(nnp.Nnp("m.nnp").get_network("net")(), normal(3) - normal(3, seed=1))


@pytest.mark.parametrize("rate", [0, 0.25])
def test_a_new_bias_learns_at_the_rate_of_its_weight(rate):
    weights = {"fc/W": normal(4, 2)}
    step = function("Affine", "x fc/W", "y", base_axis=1)
    text = network("net", {"x": (-1, 4), "y": (-1, 2)}, weights, step)
    text += f"""optimizer {{ name: "O" network_name: "net"
        parameter_variable {{ variable_name: "fc/W" learning_rate_multiplier: {rate} }} }}"""
    archive = load(text, weights)
    archive.get_network("net")["fc"] = L.Linear(4, 3)
    archive.save("model.nnp")
    listed = nnp.Nnp("model.nnp")._catalog.message("optimizer", "O").parameter_variable
    rates = {each.variable_name: each.learning_rate_multiplier for each in listed}
    assert rates == {"fc/W": rate, "fc/b": rate}
