"""nnabla's modules, and the names that each has here."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import logging
import types
from typing import Any

from chainerlite.compat._absent import ForTraining, refuse
from chainerlite.compat._nnabla import contexts, files, graph, images, parameters
from chainerlite.compat._nnabla.functions import FUNCTIONS
from chainerlite.compat._nnabla.layers import LAYERS

# A script that only predicts often imports these too, so it is using one that fails.
_FOR_TRAINING = {
    "nnabla": "grad",
    "nnabla.grad": "grad",
    "nnabla.solvers": """AMSBound AMSGRAD AdaBelief AdaBound Adadelta Adagrad Adam AdamW Adamax Lamb
        Lars Lion Momentum Nesterov RMSprop RMSpropGraves Sgd SgdW Solver""",
    "nnabla.monitor": "Monitor MonitorImage MonitorImageTile MonitorSeries MonitorTimeElapsed",
    "nnabla.utils.data_iterator": """data_iterator data_iterator_cache data_iterator_csv_dataset
        data_iterator_simple""",
}


def _of(module: types.ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _logger() -> logging.Logger:
    logger, handler = logging.getLogger("nnabla"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s [%(name)s][%(levelname)s]: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger


def _contents() -> dict[str, dict[str, Any]]:
    logger = {"logger": _logger()}
    scopes = {"no_grad": lambda no_grad_=True: contextlib.nullcontext()} | _of(
        parameters,
        """clear_parameters get_current_parameter_scope get_parameters load_parameters
        parameter_scope save_parameters""",
    )
    context = _of(contexts, "context_scope get_current_context set_default_context")
    automatic = _of(graph, "auto_forward get_auto_forward set_auto_forward")
    core = _of(graph, "NdArray Variable forward_all") | {"Context": contexts.Context}
    choose = contexts.get_extension_context
    return {
        "nnabla": core | automatic | scopes | context | logger,
        "nnabla.auto_forward": automatic,
        "nnabla.context": context,
        "nnabla.contrib": {},
        "nnabla.contrib.context": {"extension_context": choose},
        "nnabla.ext_utils": {"get_extension_context": choose},
        "nnabla.functions": FUNCTIONS,
        "nnabla.initializer": _of(
            parameters,
            """ConstantInitializer NormalInitializer UniformInitializer calc_normal_std_glorot
            calc_normal_std_he_backward calc_normal_std_he_forward calc_uniform_lim_glorot""",
        ),
        "nnabla.logger": logger,
        "nnabla.parameter": scopes
        | _of(parameters, "get_parameter get_parameter_or_create set_parameter"),
        "nnabla.parametric_functions": LAYERS,
        "nnabla.utils": {},
        "nnabla.utils.image_utils": _of(images, "imread imresize imsave"),
        "nnabla.utils.nnp_graph": _of(files, "NnpLoader NnpNetwork"),
        "nnabla.utils.save": _of(files, "save"),
        "nnabla_ext": {},
        **{
            f"nnabla_ext.{name}": {"context": functools.partial(choose, name)}
            for name in ("cpu", "cuda", "cudnn")
        },
    }


@functools.cache
def modules() -> dict[str, types.ModuleType]:
    """Returns a module for each of the paths."""
    contents, made = _contents(), {}
    for path, names in _FOR_TRAINING.items():
        refused = {name: ForTraining(f"{path}.{name}") for name in names.split()}
        contents[path] = contents.get(path, {}) | refused
    for path, given in sorted(contents.items()):
        spec = importlib.machinery.ModuleSpec(path, None, is_package=True)
        made[path] = module = importlib.util.module_from_spec(spec)
        missing = functools.partial(refuse, path, list(given))
        vars(module).update(given, __all__=list(given), __getattr__=missing)
        parent, _, name = path.rpartition(".")
        if parent:  # a name such as nnabla.logger is a module only to import from
            vars(made[parent]).setdefault(name, module)
    vars(made["nnabla"])["__version__"] = "1.39.0"
    return made
