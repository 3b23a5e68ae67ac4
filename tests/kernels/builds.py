"""Checks that need other builds of the C kernels: ``python tests/kernels/builds.py CHECK``.

``sanitize`` needs GCC on Linux, and ``cross`` needs ``pip install ziglang``. ``arm`` needs Debian's
qemu-user and gcc-aarch64-linux-gnu, and in ``ARM_PYTHON`` a Python for aarch64 that has setuptools,
pytest, hypothesis and what chainerlite requires. None touches the build in the checkout.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = Path("chainerlite/_kernels/csrc")
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
TARGETS = ("aarch64-linux-gnu", "aarch64-macos", "x86_64-windows-gnu")


def copy_the_checkout(folder):
    built = shutil.ignore_patterns("*.so", "__pycache__")
    for name in "chainerlite", "tests":
        shutil.copytree(ROOT / name, folder / name, ignore=built)
    for name in "conftest.py", "pyproject.toml", "setup.py", "setup.cfg", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder / name)


def sanitize(folder):
    """Runs the kernels' tests under AddressSanitizer and UBSan."""
    copy_the_checkout(folder)
    # The compiler splits the 16 lanes in two, so their source is tested on any AVX2 processor.
    for name in "avx512.c", "module.c":
        path = folder / SOURCES / name
        path.write_text(path.read_text().replace("avx512f", "avx2"))
    # The last -O counts, so setup.py's has to go: with the sanitizers it takes many minutes.
    (folder / "setup.py").write_text((ROOT / "setup.py").read_text().replace("-O3", "-O1"))

    flags = {
        "CC": "gcc",
        "CFLAGS": f"{SANITIZERS} -fno-wrapv -g1 -Wno-psabi",
        "LDFLAGS": SANITIZERS,
    }
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, env=os.environ | flags, check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    env = os.environ | {
        "LD_PRELOAD": runtime,
        # Python leaves much for the system to free, and one test asks for too much memory.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONPATH": str(folder),
        "CHAINERLITE_KERNELS": "baseline",  # an error, should the build have failed quietly
        "CHAINERLITE_NUM_THREADS": "3",
    }
    tests = [sys.executable, "-m", "pytest", "--capture=sys", "tests/kernels"]
    subprocess.run(tests, cwd=folder, env=env, check=True)


def arm(folder):
    """Runs the comparisons with NumPy on an emulated aarch64, where no test can start a Python."""
    copy_the_checkout(folder)
    python = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", os.environ["ARM_PYTHON"]]
    compiler = "aarch64-linux-gnu-gcc"
    env = os.environ | {"CC": compiler, "LDSHARED": f"{compiler} -shared"}
    build = [*python, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, env=env, check=True)
    files = [f"tests/kernels/test_{name}.py" for name in ("against_numpy", "formulas", "frozen")]
    files += ["tests/kernels/test_threads.py::test_any_number_of_threads_gives_the_same_bits"]
    env["CHAINERLITE_KERNELS"] = "baseline"  # an error, should the build have failed quietly
    subprocess.run([*python, "-m", "pytest", *files], cwd=folder, env=env, check=True)


def cross(folder):
    """Compiles for other systems. Python's headers are this machine's, so they suit only Linux."""
    for target in TARGETS:
        sources = sorted((ROOT / SOURCES).glob("*.c"))
        if "linux" not in target:
            sources = [
                path for path in sources if path.name not in ("calls.c", "plans.c", "module.c")
            ]
        command = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-c", "-O2"]
        options = ["-Wall", "-Werror", "-DPy_LIMITED_API=0x030B0000", "-DINTERFACE=0"]
        headers = ["-isystem", sysconfig.get_path("include")]
        for path in sources:
            subprocess.run([*command, *options, *headers, path], cwd=folder, check=True)
        print(f"{target}: compiled {len(sources)} files")


if __name__ == "__main__":
    checks = {"sanitize": sanitize, "cross": cross, "arm": arm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    with tempfile.TemporaryDirectory() as scratch:
        checks[parser.parse_args().check](Path(scratch))
