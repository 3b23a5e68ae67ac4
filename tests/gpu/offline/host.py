"""Runs the source of a CUDA kernel on the host, over NumPy arrays.

It shows wrong logic and indexes out of range. It cannot show races or a device's rounding.
"""

import atexit
import ctypes
import functools
import math
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np

from tests.gpu.offline import compiling


def _compile(text, output, *options):
    flags = "-std=c++17 -O0 -fwrapv -w -fPIC -pthread -fno-gnu-unique".split()
    includes = f"-I{Path(__file__).parent}", *compiling.include_options()
    (source := Path(output).with_suffix(".txt")).write_text(text)
    command = ["g++", *flags, *options, *includes, source, "-o", output]
    done = subprocess.run(command, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr[:3000])


@functools.cache
def _folder_with_header(uses_float16):
    """Reading the headers is most of the time, so they are compiled once."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    text = "#define USES_FLOAT16\n" * uses_float16 + '#include "host.h"\n'
    _compile(text, f"{folder}/all.h.gch", "-xc++-header")
    return folder


@functools.cache
def _library(code, name):
    text = f'#include "all.h"\n{code.replace("CArray<", "Checked<")}\n'
    text += 'extern "C" int launch(void** a, unsigned blocks, unsigned threads, int together) '
    text += f"{{ return run_grid({name}, a, blocks, threads, together); }}"
    options = "-shared", "-Wl,-Bsymbolic", f"-I{_folder_with_header('float16' in code)}", "-xc++"
    with tempfile.TemporaryDirectory() as folder:
        _compile(text, f"{folder}/kernel.so", *options)
        return ctypes.CDLL(f"{folder}/kernel.so")


class Launch(NamedTuple):
    """A kernel with all its arguments, and the shape of its loop."""

    kernel: object
    arguments: list
    shape: tuple

    def source(self, index32=True):
        index32 = index32 and math.prod(self.shape) < 2**31
        return compiling.source(self.kernel, self.arguments, len(self.shape), index32)

    def run(self):
        reduces = isinstance(self.kernel, cupy.ReductionKernel)
        dtypes, _ = compiling.resolve_types(self.kernel, self.arguments)
        structs = [
            np.array([a.ctypes.data, a.size, *a.shape, *a.strides], np.int64)
            if isinstance(a, np.ndarray)
            else np.array(a, dtype)
            for a, dtype in zip(self.arguments, dtypes, strict=True)
        ]
        structs.append(np.array([math.prod(self.shape), *self.shape, *self.shape], np.int64))
        if reduces:
            structs += [np.array([1], np.int64), np.array(1, np.int32)]
        pointers = (ctypes.c_void_p * len(structs))(*(s.ctypes.data for s in structs))
        library = _library(self.source(), self.kernel.name)
        if library.launch(pointers, 1 if reduces else 3, compiling.REDUCTION_BLOCK, reduces):
            raise IndexError(f"{self.kernel.name}: a raw index is out of range")


def prepare(kernel, arguments, size=None):
    """Broadcasts, makes any missing outputs and flattens as CuPy does. Returns the outputs too."""
    reduces, arguments = isinstance(kernel, cupy.ReductionKernel), list(arguments)
    params = kernel.in_params + (() if reduces else kernel.out_params)
    if len(arguments) not in (kernel.nin, kernel.nin + kernel.nout):
        raise TypeError(f"{kernel.name}: wrong number of arguments")

    def looped():
        pairs = enumerate(zip(params, arguments, strict=False))
        return [j for j, (p, a) in pairs if not p.raw and isinstance(a, np.ndarray)]

    if (size is None) != bool(looped()):
        raise ValueError("size is needed when every array is raw, and only then")
    shape = np.broadcast_shapes(*(arguments[j].shape for j in looped())) if looped() else (size,)
    for dtype in compiling.resolve_types(kernel, arguments)[0][len(arguments) :]:
        arguments.append(np.empty(() if reduces else shape, dtype))
    outputs = arguments[kernel.nin :]
    for j in looped():
        if j >= kernel.nin and arguments[j].shape != shape:
            raise ValueError("Out shape is mismatched")
        arguments[j] = np.broadcast_to(arguments[j], shape)
    if len(shape) > 1 and all(arguments[j].flags.c_contiguous for j in looped()):
        shape = (math.prod(shape),)
        for j in looped():
            arguments[j] = arguments[j].reshape(shape)
    return Launch(kernel, arguments, shape), outputs
