"""Runs the GPU tests, and then times work of real size beside PyTorch: python benchmarks/gpu.py

It needs nothing built or downloaded. With CUPY_TF32=1, both sides multiply in TF32.
"""

import importlib.util
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    tests = ["-m", "pytest", "-m", "gpu", "tests/gpu", "-p", "no:benchmark"]
    if importlib.util.find_spec("xdist"):  # most of the time goes to compiling kernels
        tests += ["-n", str(min(os.cpu_count() or 1, 12))]
    python = shlex.quote(sys.executable)
    timing = ["benchmarks/compare.py", "--device=0", "--table=gpu", "--rounds=1", "--seconds=2"]
    timing += ["--chainerlite", python, "--torch", python]
    statuses = []
    for name, command in ("The tests", tests), ("The benchmark", timing):
        start = time.monotonic()
        statuses.append(status := subprocess.call([sys.executable, *command], cwd=ROOT))
        print(f"{name} {'FAILED' if status else 'passed'} in {time.monotonic() - start:.0f} s.")
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
