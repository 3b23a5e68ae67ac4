"""Chainer's classes of functions: for ``isinstance(y.creator, ...)``, and to apply by hand."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from chainerlite import functions as F
from chainerlite._autograd import FunctionNode, Op, Variable
from chainerlite._autograd.results import as_tuple

# Each entry is Class:function, and then the op that stands for it in a graph if that has another
# name. A * means that our op is that very class. A digit is its number of spatial axes. A - means
# that the function is made of several ops, so no single creator is it.
_TABLE = """
    ClippedReLU:clipped_relu:* ELU:elu:* HardSigmoid:hard_sigmoid:* LeakyReLU:leaky_relu:*
    ReLU:relu:* Sigmoid:sigmoid:* Softplus:softplus:* Tanh:tanh:* Identity:identity:*
    Softmax:softmax LogSoftmax:log_softmax PReLUFunction:prelu Swish:swish CReLU:crelu:-
    LSTM:lstm SLSTM:slstm:- TreeLSTM:tree_lstm:- RReLU:rrelu:-
    BroadcastTo:broadcast_to Broadcast:broadcast:- Cast:cast Concat:concat Copy:copy
    Depth2Space:depth2space:- Space2Depth:space2depth:- ExpandDims:expand_dims:- Flatten:flatten:-
    Flip:flip:- FlipLR:fliplr:- FlipUD:flipud:- GetItem:get_item Im2Col:im2col Pad:pad
    Repeat:repeat Reshape:reshape ResizeImages:resize_images Rollaxis:rollaxis:-
    SelectItem:select_item Separate:separate SplitAxis:split_axis Squeeze:squeeze:- Stack:stack
    Swapaxes:swapaxes:- Tile:tile Transpose:transpose Where:where
    Convolution2DFunction:convolution_2d:Convolution2 ConvolutionND:convolution_nd:ConvolutionN
    Deconvolution2DFunction:deconvolution_2d:Deconvolution2
    DeconvolutionND:deconvolution_nd:DeconvolutionN EmbedIDFunction:embed_id:EmbedID
    LinearFunction:linear BilinearFunction:bilinear:- Shift:shift:-
    LocalConvolution2DFunction:local_convolution_2d:-
    Accuracy:accuracy BinaryAccuracy:binary_accuracy Contrastive:contrastive:- Hinge:hinge:-
    HuberLoss:huber_loss MeanAbsoluteError:mean_absolute_error MeanSquaredError:mean_squared_error
    AbsoluteError:absolute_error:- SquaredError:squared_error:- Triplet:triplet:-
    CrossCovariance:cross_covariance:- DeCov:decov:- SoftmaxCrossEntropy:softmax_cross_entropy
    SigmoidCrossEntropy:sigmoid_cross_entropy:LabelledCrossEntropy
    Absolute:absolute:* Add::* Sub::* Mul::* Div::* Neg::* MulConstant::* PowVarVar::Pow
    PowVarConst::PowConstant PowConstVar::- AddConstant::- SubFromConstant::- DivFromConstant::-
    Arccos:arccos:* Arcsin:arcsin:* Arctan:arctan:* Arctan2:arctan2:* Arctanh:arctanh:* Cos:cos:*
    Cosh:cosh:* Erf:erf:* Exp:exp:* Expm1:expm1:* Log:log:* Log10:log10:* Log1p:log1p:* Log2:log2:*
    Sin:sin:* Sinh:sinh:* Sqrt:sqrt:* Square:square:* Tan:tan:* Maximum:maximum:* Minimum:minimum:*
    Fmod:fmod:* Clip:clip:* Erfc:erfc:* Erfcx:erfcx:* ErfInv:erfinv:Erfinv ErfcInv:erfcinv:Erfcinv
    LGamma:lgamma:Lgamma DiGamma:digamma:Digamma Ndtr:ndtr:* Ndtri:ndtri:* LogNdtr:log_ndtr:*
    ArgMax:argmax ArgMin:argmin Max:max Min:min Mean:mean Sum:sum SumTo:sum_to Prod:prod
    Cumsum:cumsum Cumprod:cumprod LogSumExp:logsumexp MatMul:matmul BatchMatMul:batch_matmul:-
    Inv:inv BatchInv:batch_inv:Inv BatchDet:batch_det:Det Cholesky:cholesky
    BatchL2NormSquared:batch_l2_norm_squared:- LinearInterpolate:linear_interpolate:Lerp
    Dropout:dropout Gaussian:gaussian:- Zoneout:zoneout:- Forget:forget
    BatchNormalization:batch_normalization FixedBatchNormalization:fixed_batch_normalization
    GroupNormalization:group_normalization LayerNormalization:layer_normalization
    LocalResponseNormalization:local_response_normalization NormalizeL2:normalize:-
    AveragePooling2D:average_pooling_2d:AveragePooling2 MaxPooling2D:max_pooling_2d:MaxPoolingND2
    AveragePoolingND:average_pooling_nd:AveragePoolingN MaxPoolingND:max_pooling_nd
    Unpooling2D:unpooling_2d:Unpooling2 UnpoolingND:unpooling_nd:UnpoolingN
    Upsampling2D:upsampling_2d:-
"""
ROWS = {name: (*rest, name)[:2] for name, *rest in (each.split(":") for each in _TABLE.split())}
# The classes whose arguments are not those that the function has after its inputs.
_CALLS: dict[str, Callable[..., Any]] = {
    "AddConstant": lambda x, value: x + value,
    "BatchNormalization": lambda x, gamma, beta, eps=2e-5, mean=None, var=None, *rest, **more: (
        F.batch_normalization(x, gamma, beta, eps, mean, var, *rest, **more)
    ),
    "Concat": lambda *xs, axis=1: F.concat(xs, axis),
    "DivFromConstant": lambda x, value: value / x,
    "Forget": lambda *xs, func: F.forget(func, *xs),
    "GroupNormalization": lambda x, gamma, beta, groups, eps=1e-5: F.group_normalization(
        x, groups, gamma, beta, eps
    ),
    "PowConstVar": lambda x, value: value**x,
    "PowVarConst": lambda x, value: x**value,
    "PowVarVar": lambda x, y: x**y,
    "Stack": lambda *xs, axis: F.stack(xs, axis),
    "SubFromConstant": lambda x, value: value - x,
    "Where": lambda x, y, condition: F.where(condition, x, y),
}
_SOLE_SETTING = {"Concat": "axis", "Forget": "func", "Stack": "axis"}
_LABELS = {
    "AddConstant": "_ + {}",
    "DivFromConstant": "{} / _",
    "PowConstVar": "{} ** _",
    "PowVarConst": "_ ** {}",
    "PowVarVar": "_ ** _",
    "SubFromConstant": "{} - _",
}
_OWN_STEPS = "forward", "forward_cpu", "backward", "backward_cpu"


class _Recognising(type):
    def __instancecheck__(cls, node: Any) -> bool:
        if super().__instancecheck__(node):
            return True
        if (wanted := vars(cls).get("_op")) is None or not isinstance(node, Op):
            return False
        name = type(node).__name__
        return wanted in (name, name + ("2" if getattr(node, "ndim", 0) == 2 else "N"))


class _Applying(FunctionNode, metaclass=_Recognising):
    """Keeps its arguments, and gives them to the function after the inputs."""

    _name: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._args = args[1:] if self._name.endswith("ND") else args  # those start with ndim
        self._kwargs = kwargs

    def __call__(self, *inputs: Any) -> Any:
        if any(
            getattr(type(self), name, None) is not getattr(_Applying, name, None)
            for name in _OWN_STEPS
        ):
            raise NotImplementedError(
                f"{type(self).__name__}: {self._name} has no forward and backward to override "
                "here; derive it from FunctionNode"
            )
        name, args, kwargs = self._name, self._args, self._kwargs
        if name == "Dropout" and not kwargs.get("return_mask"):  # which draws its mask only once
            kwargs = {"mask": vars(self).get("mask")} | kwargs | {"return_mask": True}
            y, self.mask = F.dropout(*inputs, *args, **kwargs)
            return y
        function = _CALLS.get(name) or getattr(F, ROWS[name][0])
        if name in _SOLE_SETTING and args:
            kwargs, args = {_SOLE_SETTING[name]: args[0]}, args[1:]
        # A bias that was left out has its place between the inputs and the settings.
        gap = (None,) * (list(inspect.signature(function).parameters)[len(inputs) :][:1] == ["b"])
        return function(*inputs, *gap, *args, **kwargs)

    @property
    def label(self) -> str:
        return _LABELS.get(self._name, type(self).__name__).format(*self._args)

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        return as_tuple(self(*inputs))


def _ops(kind: type = Op) -> Iterable[type]:
    for each in list[type](type.__subclasses__(kind)):
        if each.__module__.startswith("chainerlite."):
            yield from (each, *_ops(each))


@functools.cache
def class_named(name: str) -> type:
    function, op = ROWS[name]
    if op == "*":
        function and getattr(F, function)  # which imports the op
        return next(
            each for each in _ops() if each.__name__ == name and ".nnp." not in each.__module__
        )
    members = {"_op": op, "_name": name, "__module__": "chainer.functions"}
    if name in ("AveragePooling2D", "MaxPooling2D"):
        from chainerlite.functions._poolings import classes

        return _Recognising(name, (getattr(classes, name),), members)
    return _Recognising(name, (_Applying,), members)
