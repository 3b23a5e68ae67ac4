"""Trains a file, and reads what the run left."""

import json

import numpy as np
from numpy.testing import assert_allclose

from chainerlite import nnp
from chainerlite._cli import main
from tests.nnp import building, recipes, solver_cases
from tests.nnp.building import function, network
from tests.nnp.recipes import dataset, monitor, optimizer, values

ADAM = 'type: "Adam" adam_param { alpha: 0.05 beta1: 0.9 beta2: 0.99 eps: 1e-8 } lr_decay: 0.97'
RESTLESS = (
    dataset(batch_size=3, more="shuffle: true"),
    optimizer("O", ADAM, "update_interval: 3"),
    optimizer("second / one", ADAM, "start_iter: 4 end_iter: 14", trains=["two/W"]),
    monitor(network_name="Main"),
)
STOPPED, LAST = "stopped/results_current_5.nnp", "results_current_10.nnp"


def config(epochs, length=4, more=""):
    return f"training_config {{ max_epoch: {epochs} iter_per_epoch: {length} {more} }}"


def logged(out):
    entries = json.loads((out / "log").read_text())
    return [{key: x for key, x in each.items() if key != "elapsed_time"} for each in entries]


def as_bytes(archive):
    return {name: array.tobytes() for name, array in values(archive).items()}


def expect_the_unbroken_run(out, names=(LAST, "results.nnp")):
    for name in names:
        ours, theirs = (values(nnp.Nnp(f"{each}/{name}")) for each in (out, "whole"))
        for key, array in theirs.items():
            assert_allclose(ours[key], array, atol=2e-5, err_msg=f"{key} in {name}")


def train(options):
    return main(["nnp", "train", *options.split()])


def trained(folder, case, device=None):
    """Trains with a loss whose gradient is the dataset's next row."""
    kind, fields, decay = solver_cases.CASES[case]
    w, b, gradients = solver_cases.problem()
    parameters = {"w": w[None], "b": b[None]}
    recipes.write_csv(path := folder / "gradients.csv", g=gradients)
    block = {"RMSpropGraves": "rmsprop_graves"}.get(kind, kind.lower())
    settings = " ".join(f"{name}: {value}" for name, value in fields.items())
    solver = f'type: "{kind}" {block}_param {{ {settings} }} weight_decay: {decay} '
    text = network(
        "Main",
        {"g": (-1, 5), "sum": (1, 5), "product": (-1, 5), "loss": (-1,)},
        parameters,
        function("Add2", "w b", "sum"),
        function("Mul2", "sum g", "product"),
        function("MulScalar", "product", "loss", val=5),
    )
    text += recipes.dataset(uri=str(path), batch_size=1)
    solver += f"lr_decay: {solver_cases.DECAY}"
    text += recipes.optimizer(solver=solver, trains="wb", columns={"g": "g"})
    archive = building.load(text, parameters)
    optimizer = archive.get_optimizer("O")
    for i in range(solver_cases.STEPS):
        if device is not None and i == 2:  # the state has to follow
            optimizer.get_network().to_device(device)
        optimizer.update(i)
    return [each.array[0] for each in archive.get_parameters().values()]


def by_nnabla(case):
    with np.load(solver_cases.DATA) as stored:
        return stored["results"][list(stored["names"]).index(case)]
