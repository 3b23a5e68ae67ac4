"""Links that took ``wscale``, ``test`` and the like, and FunctionSet."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from chainerlite import initializers, links as L
from chainerlite._autograd import Parameter
from chainerlite.backend._arrays import copyto
from chainerlite.compat._chainer1.functions import in_its_mode, named
from chainerlite.compat._chainer1.variable import is_called_by_a_script
from chainerlite.link import Chain, Link

_FILTERS = "in_channels out_channels ksize stride pad"
_LSTM = "in_size out_size lateral_init upward_init bias_init forget_bias_init"
_STACKED = [name for name in dir(L) if name.startswith("NStep")]
# The order of the arguments then.
_ORDERS = {
    **dict.fromkeys(_STACKED, "n_layers in_size out_size dropout use_cudnn"),
    "BatchNormalization": "size decay eps dtype use_gamma use_beta initial_gamma initial_beta "
    "use_cudnn",
    "Convolution2D": f"{_FILTERS} wscale bias nobias use_cudnn initialW initial_bias deterministic",
    "ConvolutionND": f"ndim {_FILTERS} initialW initial_bias use_cudnn cover_all",
    "Deconvolution2D": f"{_FILTERS} wscale bias nobias outsize use_cudnn initialW initial_bias "
    "deterministic",
    "DeconvolutionND": f"ndim {_FILTERS} outsize initialW initial_bias use_cudnn",
    "DilatedConvolution2D": f"{_FILTERS} dilate wscale bias nobias use_cudnn initialW initial_bias",
    "Linear": "in_size out_size wscale bias nobias initialW initial_bias",
    "LSTM": _LSTM,
    "Maxout": "in_size out_size pool_size wscale initialW initial_bias",
    "MLPConvolution2D": f"{_FILTERS} wscale activation use_cudnn conv_init bias_init",
    "StatefulZoneoutLSTM": "in_size out_size c_ratio h_ratio train",
    "StatelessLSTM": _LSTM,
}
# The defaults that were others.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "BatchNormalization": {"initial_avg_var": 0},
    "LSTM": {"forget_bias_init": 0},
    "StatelessLSTM": {"forget_bias_init": 0},
}


def scaled(initializer: Any, scale: float = 1.0) -> Any:
    if initializer is None:
        return initializers.HeNormal(scale / math.sqrt(2))
    return initializers._get_initializer(initializer) if scale == 1 else _Scaled(initializer, scale)


class _Scaled(initializers.Initializer):
    def __init__(self, initializer: Any, scale: float) -> None:
        super().__init__(getattr(initializer, "dtype", None) if callable(initializer) else None)
        self.initializer, self.scale = initializer, scale

    def __call__(self, array: Any) -> None:
        init_weight(array, self.initializer, self.scale)


def init_weight(weights: Any, initializer: Any, scale: float = 1.0) -> None:
    scaled(initializer)(weights)
    weights *= scale


def _subclass(name: str, order: str) -> type:
    base = getattr(L, name)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = _DEFAULTS.get(name, {}) | named(name, order, args, kwargs)
        if (wscale := given.pop("wscale", 1)) != 1:
            key = "conv_init" if name == "MLPConvolution2D" else "initialW"
            given[key] = scaled(given.get(key), math.sqrt(wscale))
        if "bias" in given and (bias := given.pop("bias")) and given.get("initial_bias") is None:
            given["initial_bias"] = bias
        if name.endswith("ND"):  # which had a bias only with an initializer for it
            given.setdefault(
                "nobias", given.get("initial_bias", 0 if "De" in name else None) is None
            )
        train = given.pop("train", None)
        base.__init__(self, **given)
        if train is not None:
            self.train = train

    return _StandingFor(name, (base,), {"__init__": __init__, "__module__": "chainer.links"})


class _StandingFor(type(L.NStepLSTM)):  # type: ignore[misc]
    """The links inside a stock link are of the base class, and scripts look for them too."""

    def __instancecheck__(cls, link: Any) -> bool:
        kind = cls.__base__ if cls.__module__ == "chainer.links" else cls
        return kind in type(link).__mro__


class GRU(L.StatelessGRU):
    """It kept no state, and took its sizes the other way round."""

    def __init__(
        self,
        n_units: int,
        n_inputs: int | None = None,
        init: Any = None,
        inner_init: Any = None,
        bias_init: Any = 0,
    ) -> None:
        super().__init__(n_inputs or n_units, n_units, init, inner_init, bias_init)


def _of_the_params(name: str) -> Any:
    def assign(self: Link, arrays: Any) -> None:
        for param, array in zip(self.params(), arrays, strict=True):
            setattr(param, name, array)

    return property(lambda self: tuple(getattr(param, name) for param in self.params()), assign)


class FunctionSet(Chain):
    """A Chain that registers every link that is assigned to it."""

    parameters, gradients = _of_the_params("array"), _of_the_params("grad")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            value.name = name
            self._children.add(name)
        object.__setattr__(self, name, value)

    def collect_parameters(self) -> FunctionSet:
        return self

    def copy_parameters_from(self, params: Any) -> None:
        for mine, theirs in zip(self.parameters, params, strict=True):
            copyto(mine, theirs)


def _take_mode(
    kind: Any, method: str, order: str, default: Callable[[Any], dict[str, Any]] | None = None
) -> None:
    """Our own code calls these links in the same way, so the classes themselves are changed."""
    original = getattr(kind, method)

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = named(kind.__name__, order, args, kwargs)
        if default is not None and given.get("train", given.get("test")) is None:
            given |= default(self)
        return in_its_mode(original, given, self)

    setattr(kind, method, wrapper)


def _add_param(self: Any, name: str, *args: Any, add: Any = Link.add_param, **kwargs: Any) -> None:
    """The Parameter of one that was announced stays, as an optimizer may have it already."""
    late = vars(self).get(name)
    if not isinstance(late, Parameter) or late.is_initialized:
        add(self, name, *args, **kwargs)
        return
    add(made := Link(), name, *args, **kwargs)
    values = vars(made)[name].array
    late.initializer = initializers.Constant(values, values.dtype)
    late.initialize(values.shape)


def _without_announced(method: Callable[..., Any]) -> Callable[..., Any]:
    """A parameter did not exist until its shape was known."""

    def wrapper(self: Link, include_uninit: bool | None = None) -> Any:
        return method(
            self, not is_called_by_a_script() if include_uninit is None else include_uninit
        )

    return wrapper


def _extract(
    self: Any, images: Any, layers: Any = None, size: Any = (224, 224), **mode: Any
) -> Any:
    x = self._as_input(self._prepared_batch("extract", images, size))
    x.volatile = mode.pop("volatile", False)
    return self(x, [self._feature_layer] if layers is None else layers, **mode)


def patch() -> None:
    from chainerlite.links._n_step import NStepLSTMBase, NStepRNNBase
    from chainerlite.links._vision.layers import NamedLayers

    def by_attribute(link: Any) -> dict[str, Any]:
        return {"train": getattr(link, "train", None)}

    def testing(link: Any) -> dict[str, Any]:
        return {"train": False}

    _take_mode(L.BatchNormalization, "forward", "x test finetune")
    _take_mode(L.InceptionBN, "forward", "x test", by_attribute)
    _take_mode(L.StatefulZoneoutLSTM, "forward", "x", by_attribute)
    _take_mode(NStepRNNBase, "forward", "hx xs train")
    _take_mode(NStepLSTMBase, "forward", "hx cx xs train")
    _take_mode(L.caffe.CaffeFunction, "forward", "inputs outputs disable train")
    _take_mode(L.GoogLeNet, "forward", "x layers train", testing)
    _take_mode(NamedLayers, "forward", "x layers test", testing)
    NamedLayers.extract = _extract  # type: ignore[method-assign]
    kind: Any = Link
    kind.add_param = _add_param
    kind.params, kind.namedparams = map(_without_announced, (Link.params, Link.namedparams))
    kind.add_uninitialized_param = lambda self, name: self.add_param(name)
    kind.has_uninitialized_params = property(
        lambda self: not all(vars(self)[name].is_initialized for name in self._params)
    )


def adapted() -> dict[str, Any]:
    """Returns what ``chainer.links`` has in place of ours."""
    return {name: _subclass(name, order) for name, order in _ORDERS.items()} | {"GRU": GRU}
