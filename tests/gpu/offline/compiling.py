"""Gets a kernel's source from CuPy's own generator, and compiles it with NVRTC.

This is private API of CuPy, whose version tox.ini pins. NumPy arrays stand for device arrays.
"""

import cupy
import numpy as np
from cupy._core import _carray, _kernel, _reduction, _scalar, core
from cupy.cuda import compiler

ARRAY, INDEXER, SCALAR = 1, 2, 3  # CuPy's kinds of argument
REDUCTION_BLOCK = 4


def resolve_types(kernel, arguments):
    """Returns the dtype of each parameter, and the typedefs. Outputs may be left out."""
    dtypes = tuple(a.dtype if isinstance(a, np.ndarray) else None for a in arguments)
    inputs, outputs, typedefs = _kernel._decide_params_type(
        kernel.in_params, kernel.out_params, dtypes[: kernel.nin], dtypes[kernel.nin :]
    )
    return inputs + outputs, typedefs


def _described(argument, dtype, index32):
    if not isinstance(argument, np.ndarray):
        return _kernel._ArgInfo(SCALAR, _scalar.CScalar, np.dtype(dtype), 0, True, True)
    contiguous, small = argument.flags.c_contiguous, index32 and argument.nbytes < 2**31
    return _kernel._ArgInfo(ARRAY, cupy.ndarray, argument.dtype, argument.ndim, contiguous, small)


def _indexer(ndim, index32):
    return _kernel._ArgInfo(INDEXER, _carray.Indexer, None, ndim, True, index32)


def source(kernel, arguments, ndim, index32=True):
    """Returns the CUDA source for a loop over ``ndim`` axes. A reduction is over all of them."""
    k, (dtypes, typedefs) = kernel, resolve_types(kernel, arguments)
    infos = [_described(a, dtype, index32) for a, dtype in zip(arguments, dtypes, strict=True)]
    infos.append(_indexer(ndim, index32))
    if isinstance(kernel, cupy.ElementwiseKernel):
        return _kernel._get_elementwise_kernel_code(
            tuple(infos), typedefs, k.params, k.operation, k.name, k.preamble, **k.kwargs
        )
    infos += [_indexer(0, True), _described(1, "int32", True)]
    hidden = _kernel._get_param_info("CIndexer _in_ind, CIndexer _out_ind", False)
    params = k.in_params + k.out_params + hidden
    params += _kernel._get_param_info("int32 _block_stride", True)
    expressions = k.identity, k.map_expr, k.reduce_expr, k.post_map_expr
    code = _reduction._ReductionKernel_get_cached_function_code(
        *(k.nin, k.nout, params, tuple(infos), typedefs, k.name, REDUCTION_BLOCK, k.reduce_type),
        *(*expressions, k.preamble, k.options),
    )
    return f"typedef {'int' if index32 else 'long long'} IndexT;\n{code}"


def include_options():
    return [o for o in core.assemble_cupy_compiler_options(()) if o.startswith("-I")]


def nvrtc(code, architecture):
    """Returns machine code for, say, "sm_90". CuPy's public call would ask for a device."""
    headers = "".join(f"#include <{header}>\n" for header in core._cupy_header_list)
    options = f"-arch={architecture}", "-ftz=true", "-default-device"
    program = compiler._NVRTCProgram(headers + code, method="cubin")
    return program.compile(core.assemble_cupy_compiler_options(options))[0]
