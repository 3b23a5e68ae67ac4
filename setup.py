"""Builds the optional C kernels. Everything else is in setup.cfg."""

import os
import runpy
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("chainerlite/_kernels/csrc")
THREADS = ["-pthread"] if os.name == "posix" else []
INTERFACE = runpy.run_path(str(SOURCES.with_name("interface.py")))["interface_number"]()
# One build serves every later Python, but a free-threaded one has no limited API.
LIMITED = not sysconfig.get_config_var("Py_GIL_DISABLED")


setup(
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED else {},
    ext_modules=[
        Extension(
            "chainerlite._kernels._c",
            sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
            depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
            define_macros=[("INTERFACE", str(INTERFACE))]
            + [("Py_LIMITED_API", "0x030B0000")] * LIMITED,
            py_limited_api=LIMITED,
            libraries=["m"],
            # No -ffast-math: NaN and infinity must come out as they do from NumPy.
            extra_compile_args=[
                "-O3",
                "-ffp-contract=fast",
                "-fno-math-errno",
                "-fno-trapping-math",
                "-fvisibility=hidden",
                *THREADS,
            ],
            extra_link_args=THREADS,
            optional=True,
        )
    ],
)
