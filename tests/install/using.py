"""Uses the chainerlite that is installed, with nothing but its required dependencies."""

import argparse
import contextlib
import io
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import chainerlite
from chainerlite._kernels import native

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/models/low_digits.nnp"
# The first two of scikit-learn's digits, from UCI, with a hex digit for each pixel.
ZERO = "005d9100 00dfaf50 03f20b80 04c00880 05800980 04b01c70 02e5ac00 006da000"
ONE = "000cd500 000bf900 003ff600 07fff200 001ff300 001ff600 001ff600 000bfa00"


def run_the_readme():
    """Runs the README's script, and returns its variables."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"(?s)```python\n(import .*?)```", text)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        exec(script, variables := {})
    promised = float(re.search(r"# above ([\d.]+)", script)[1])
    assert float(printed.getvalue()) > promised, printed.getvalue()
    return variables


def save_and_load(model):
    expected = model.predictor[0].W.array.copy()
    chainerlite.serializers.save_hdf5("model.h5", model)
    model.predictor[0].W.array[...] = 0
    chainerlite.serializers.load_hdf5("model.h5", model)
    np.testing.assert_array_equal(model.predictor[0].W.array, expected)


def predict():
    pixels = [int(pixel, 16) / 16 for pixel in (ZERO + ONE).replace(" ", "")]
    images = np.array(pixels, np.float32).reshape(2, 1, 8, 8)
    found = chainerlite.nnp.Nnp(MODEL).get_executor("runtime").execute({"x": images})["y"]
    assert found.argmax(axis=1).tolist() == [0, 1], found


def run_the_command():
    command = shutil.which("chainerlite", path=sysconfig.get_path("scripts"))
    assert command, "the chainerlite command was not installed"
    printed = subprocess.check_output([command, "nnp", "info", MODEL], text=True)
    assert "2 networks" in printed, printed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", choices=["c", "numpy"], help="those that must be in use")
    args = parser.parse_args()
    package = Path(chainerlite.__file__).resolve().parent
    assert package.parent == Path(sysconfig.get_path("platlib")).resolve(), package
    assert (package / "py.typed").is_file()
    assert (native.selected == "numpy") == (args.kernels == "numpy"), native.selected
    np.random.seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        save_and_load(run_the_readme()["model"])
        predict()
        run_the_command()
