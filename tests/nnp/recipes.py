"""Writes small files that say how to train them, with their datasets."""

import numpy as np

from chainerlite import nnp
from tests.nnp.building import executor, function, network, parameter_bytes, quoted

SGD = 'type: "Sgd" sgd_param { lr: 0.25 }'
NAMES = "one/W", "one/b", "two/W", "two/b"
COLUMNS = {"x": "x", "t": "y"}


def weights():
    random = np.random.RandomState(0)
    shapes = (3, 4), (4,), (4, 2), (2,)
    return {
        name: random.uniform(-1, 1, shape).astype(np.float32)
        for name, shape in zip(NAMES, shapes, strict=True)
    }


def networks(dropout=None):
    """Both compute ``loss`` from ``x`` and ``t``. With a seed, or -1, Main has a Dropout."""
    buffers = {"x": (-1, 3), "t": (-1, 2), "a": (-1, 4), "h": (-1, 4), "d": (-1, 4)}
    buffers |= {"y": (-1, 2), "loss": (-1, 2)}
    copying = function("MulScalar", "h", "d", val=1)
    dropping = function("Dropout", "h", "d", p=0.3, seed=dropout) if dropout else copying
    return "".join(
        network(
            name,
            buffers,
            weights(),
            function("Affine", "x one/W one/b", "a", base_axis=1),
            function("Tanh", "a", "h"),
            middle,
            function("Affine", "d two/W two/b", "y", base_axis=1),
            function("SquaredError", "y t", "loss"),
            batch_size=4,
        )
        for name, middle in {"Main": dropping, "Check": copying}.items()
    ) + executor("run", "Check", ["x"], ["y"])


def dataset(name="Training", uri="train.csv", batch_size=4, more=""):
    return (
        f"dataset {{ name: {quoted(name)} uri: {quoted(uri)} batch_size: {batch_size} {more} }}\n"
    )


def _role(kind, name, network_name, datasets, columns, *more):
    lines = [f"name: {quoted(name)} network_name: {quoted(network_name)}"]
    lines += [f"dataset_name: {quoted(each)}" for each in datasets]
    for variable, column in columns.items():
        lines += [f'data_variable {{ variable_name: "{variable}" data_name: "{column}" }}']
    return f"{kind} {{ {' '.join([*lines, *more])} }}\n"


def optimizer(name="O", solver=SGD, more="", trains=NAMES, on=("Training",), columns=COLUMNS):
    lines = [f"solver {{ {solver} }}", 'loss_variable { variable_name: "loss" }', more]
    for each in trains:
        lines += [f'parameter_variable {{ variable_name: "{each}" learning_rate_multiplier: 1 }}']
    return _role("optimizer", name, "Main", on, columns, *lines)


def monitor(name="valid_error", on=("Training",), columns=COLUMNS, network_name="Check"):
    line = 'monitor_variable { variable_name: "loss" type: "Error" }'
    return _role("monitor", name, network_name, on, columns, line)


def rows(count=10, seed=1):
    x = np.random.RandomState(seed).uniform(-1, 1, (count, 3)).round(3).astype(np.float32)
    return x, np.stack([x[:, 0] * x[:, 1], x[:, 2]], 1)


def write_csv(path, **columns):
    header = ",".join(f"{name}__{i}" for name, a in columns.items() for i in range(a.shape[1]))
    np.savetxt(path, np.hstack(list(columns.values())), "%.9g", ",", header=header, comments="")
    return path


def write(folder, *parts, dropout=None):
    """Writes ``model.nnp`` and ``train.csv``. Later parts replace those of the same name."""
    x, y = rows()
    write_csv(folder / "train.csv", x=x, y=y)
    (text := folder / "model.nntxt").write_text(networks(dropout) + dataset() + "".join(parts))
    nnp.Nnp(text, parameter_bytes(weights())).save(folder / "model.nnp")
    return folder / "model.nnp"


def values(archive):
    return {name: each.array.copy() for name, each in archive.get_parameters().items()}


def loss_of(w, x, t):
    y = np.tanh(x @ w["one/W"] + w["one/b"]) @ w["two/W"] + w["two/b"]
    return np.mean((y - t) ** 2)
