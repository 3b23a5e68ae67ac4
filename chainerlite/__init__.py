"""A small, fast, define-by-run deep learning framework with Chainer's API."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

# Not deferred: its modules import each other, which two threads could not safely begin at once.
from chainerlite._autograd import (
    Function,
    FunctionAdapter,
    FunctionHook,
    FunctionNode,
    Parameter,
    Variable,
    as_array,
    as_variable,
    backward,
    force_backprop_mode,
    grad,
    no_backprop_mode,
)
from chainerlite._version import __version__

if TYPE_CHECKING:
    from chainerlite import (
        backend,
        backends,
        compat,
        computational_graph,
        configuration,
        dataset,
        datasets,
        function_hooks,
        functions,
        gradient_check,
        initializers,
        iterators,
        link,
        link_hooks,
        links,
        optimizer,
        optimizer_hooks,
        optimizers,
        reporter,
        serializer,
        serializers,
        testing,
        training,
        utils,
    )
    from chainerlite._kernels.threads import get_num_threads, set_num_threads
    from chainerlite._runtime_info import print_runtime_info
    from chainerlite.backend import get_device, using_device
    from chainerlite.backends import cuda
    from chainerlite.configuration import (
        config,
        get_dtype,
        global_config,
        is_debug,
        set_debug,
        using_config,
    )
    from chainerlite.initializers import Initializer
    from chainerlite.link import Chain, ChainList, Link, LinkHook, Sequential
    from chainerlite.optimizer import GradientMethod, Optimizer, UpdateRule
    from chainerlite.reporter import (
        DictSummary,
        Reporter,
        Summary,
        get_current_reporter,
        report,
        report_scope,
    )
    from chainerlite.serializer import AbstractSerializer, Deserializer, Serializer

    # isort: split
    from chainerlite import distributed, loggers, meters, metrics, nnp, transforms  # noqa: F401
else:
    _lazy.defer_imports()

__all__ = [
    "AbstractSerializer",
    "Chain",
    "ChainList",
    "Deserializer",
    "DictSummary",
    "Function",
    "FunctionAdapter",
    "FunctionHook",
    "FunctionNode",
    "GradientMethod",
    "Initializer",
    "Link",
    "LinkHook",
    "Optimizer",
    "Parameter",
    "Reporter",
    "Sequential",
    "Serializer",
    "Summary",
    "UpdateRule",
    "Variable",
    "__version__",
    "as_array",
    "as_variable",
    "backend",
    "backends",
    "backward",
    "compat",
    "computational_graph",
    "config",
    "configuration",
    "cuda",
    "dataset",
    "datasets",
    "force_backprop_mode",
    "function_hooks",
    "functions",
    "get_current_reporter",
    "get_device",
    "get_dtype",
    "get_num_threads",
    "global_config",
    "grad",
    "gradient_check",
    "initializers",
    "is_debug",
    "iterators",
    "link",
    "link_hooks",
    "links",
    "no_backprop_mode",
    "optimizer",
    "optimizer_hooks",
    "optimizers",
    "print_runtime_info",
    "report",
    "report_scope",
    "reporter",
    "serializer",
    "serializers",
    "set_debug",
    "set_num_threads",
    "testing",
    "training",
    "using_config",
    "using_device",
    "utils",
]
