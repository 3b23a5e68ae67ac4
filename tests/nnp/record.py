"""Stores the real nnabla's results for the table: ``python -m tests.nnp.record PYTHON FAMILY...``.

nnabla needs an older Python than chainerlite, so this file also runs there, as a script.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "data" / "nnp"


def by_nnabla(python, rows):
    """Returns the results of each row under its name."""
    calls = {
        row.name: [row.kind, row.all_fields(), len(row.inputs), row.outputs, row.stored, row.grads]
        for row in rows
    }
    inputs = {f"{row.name}/{i}": x for row in rows for i, x in enumerate(row.inputs)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "arrays.npz"), calls=json.dumps(calls), **inputs)
        subprocess.run([python, "-I", __file__, "--in-nnabla", path], check=True)
        return read(path)


def read(path):
    found = {}
    with np.load(path) as arrays:
        for key, array in arrays.items():
            row, name = key.split("/")
            found.setdefault(row, {})[name] = array
    return found


def in_nnabla(path):
    import nnabla

    nnabla.set_auto_forward(True)  # Unique knows its shapes only so
    with np.load(path) as arrays:
        given, results = dict(arrays), {}
    for name, (kind, fields, count, outputs, stored, grads) in json.loads(
        str(given["calls"])
    ).items():
        print(name, end="\r", flush=True)  # in case nnabla crashes
        xs = [nnabla.Variable.from_numpy_array(given[f"{name}/{i}"]) for i in range(count)]
        for i in grads:
            xs[i].need_grad = True
            xs[i].grad.zero()
        function = getattr(nnabla.function, kind)(nnabla.get_current_context(), **fields)
        ys = function(*xs, n_outputs=outputs, auto_forward=True)
        ys = ys if isinstance(ys, tuple | list) else [ys]
        results |= {f"{name}/y{i}": y.d.astype("f") for i, y in enumerate(ys)}
        if grads:
            for y in ys:
                y.g = np.random.RandomState(1).standard_normal(y.shape)
            function.backward(xs, ys)
        results |= {f"{name}/x{i}": xs[i].d.astype("f") for i in stored}
        results |= {f"{name}/gx{i}": xs[i].g.astype("f") for i in grads}
    np.savez(path, **results)


def main(python, *families):
    from tests.nnp.table import FAMILIES

    for family in families or FAMILIES:
        rows = by_nnabla(python, FAMILIES[family]).items()
        arrays = {f"{row}/{name}": a for row, results in rows for name, a in results.items()}
        np.savez_compressed(DATA / f"{family}.npz", **arrays)


if __name__ == "__main__":
    in_nnabla(sys.argv[2]) if sys.argv[1] == "--in-nnabla" else main(*sys.argv[1:])
