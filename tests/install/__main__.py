"""Builds the package, and installs it in each way into an empty environment of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

import jedi

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WINDOWS = sys.platform == "win32"
COMPILED = "numpy" if WINDOWS else "c"  # Microsoft's compiler does not build the kernels
CLEAN = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and "CHAINERLITE" not in k}


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=CLEAN | variables, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        sys.exit(f"{output}\nfailed: {' '.join(map(str, command))}")
    return os.fsdecode(done.stdout)


def commit_a_copy(folder):
    """Takes uncommitted edits along, and none of what an earlier build has left."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "."], ["commit", "-m", "Copy"]:
        run(*git, *command, cwd=folder)


def install(source, folder, **variables):
    venv.create(folder, symlinks=not WINDOWS)
    python = folder / ("Scripts/python.exe" if WINDOWS else "bin/python")
    # With a cache, the second install from the sdist would take the wheel that the first built.
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-cache-dir"]
    run(*pip, "--no-compile", source, cwd=folder, **variables)
    return python


def complete_as_an_editor(python):
    """The packages load their names lazily, which must not hide them from a reader of source."""
    project = jedi.Project(python.parent, environment_path=str(python))
    for line, name, first in [
        ("F.max_pooling_2", "max_pooling_2d", ["x", "ksize", "stride"]),
        ("L.Linea", "Linear", ["in_size", "out_size", "nobias"]),
        ("chainer.optimizers.MomentumS", "MomentumSGD", ["lr", "momentum"]),
    ]:
        code = "import chainerlite as chainer, chainerlite.functions as F, chainerlite.links as L\n"
        found = {each.name: each for each in jedi.Script(code + line, project=project).complete()}
        arguments = [each.name for each in found[name].get_signatures()[0].params]
        assert arguments[: len(first)] == first, (name, arguments)


def main(scratch):
    commit_a_copy(clone := scratch / "clone")
    # This builds the wheel from the sdist.
    run(sys.executable, "-m", "build", "--outdir", scratch, clone, cwd=scratch)
    (wheel,), (sdist,) = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
    for name, source, kernels, variables in [
        ("wheel", wheel, COMPILED, {}),
        ("sdist", sdist, COMPILED, {}),
        ("sdist-no-compiler", sdist, "numpy", {"CC": str(scratch / "absent")}),
        ("git", f"git+{clone.as_uri()}", COMPILED, {}),
    ]:
        start = time.perf_counter()
        python = install(source, scratch / name, **variables)
        run(python, "-W", "error", HERE / "using.py", kernels, cwd=scratch / name)
        if source is wheel:
            complete_as_an_editor(python)
        print(
            f"{name}: works, on {kernels} kernels ({time.perf_counter() - start:.0f} s)", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
