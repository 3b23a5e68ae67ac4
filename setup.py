"""Builds the optional C kernels. Everything else is in setup.cfg."""

import os
import runpy
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("chainerlite/_kernels/csrc")
THREADS = ["-pthread"] if os.name == "posix" else []
INTERFACE = runpy.run_path(str(SOURCES.with_name("interface.py")))["interface_number"]()


setup(
    ext_modules=[
        Extension(
            "chainerlite._kernels._c",
            sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
            depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000"), ("INTERFACE", str(INTERFACE))],
            py_limited_api=True,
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
