"""The five function types that become stock links, and how the two lay out their weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from chainerlite import links as L
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import per_axis
from chainerlite.backend._arrays import Shape
from chainerlite.configuration import config, using_config
from chainerlite.link import Link
from chainerlite.nnp._converters._axes import on_images, on_rows, reduced_axes
from chainerlite.nnp._converters._settings import sliding
from chainerlite.nnp._converters._weighted import on_ids, padded_size
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step

_MOST_GROWTH = 4096  # the area of a stride, border or dilation that a link is trusted with


class Layer:
    """How the link that was made for one step stands for the file's parameters.

    It holds no link and no array, so it serves whichever link a user has put in that place.
    A subclass raises ValueError for a step that no stock link can stand for.

    Attributes:
        names: For each attribute of the link, the name of the file's parameter.
        shapes: Likewise, the shape in the file.
    """

    attributes: ClassVar[tuple[str, ...]] = ("W", "b")
    kinds: ClassVar[tuple[type[Link], ...]]  # the links that can be written back to a file

    def __init__(self, step: Step, shapes: Mapping[str, Shape]) -> None:
        self.step = step
        self.fields = step.fields
        self.names = dict(zip(self._given(), step.inputs[1:], strict=True))
        self.shapes = {attribute: shapes[name] for attribute, name in self.names.items()}
        if any(0 in shape for shape in self.shapes.values()):
            raise ValueError("a weight is empty")

    def _given(self) -> tuple[str, ...]:
        return self.attributes[: len(self.step.inputs) - 1]

    def serves(self, step: Step) -> bool:
        """Says whether calling the link computes that step, which may be of another network."""
        mine = self.step
        return (
            (step.type, step.inputs[1:], len(step.outputs)) == (mine.type, mine.inputs[1:], 1)
            and step.fields.keys() == mine.fields.keys()
            and all(step.fields[name] == mine.fields[name] for name in self._built_in(step))
        )

    def _built_in(self, step: Step) -> tuple[str, ...]:
        """Returns the settings that the link holds, as opposed to those that `apply` reads."""
        return ()

    def build(self) -> Link:
        """Returns a link of the right sizes, whose weights are still to be filled in."""
        raise NotImplementedError

    def apply(self, link: Link, step: Step, x: Variable) -> Variable:
        raise NotImplementedError

    def in_file_layout(self, attribute: str, value: Operand) -> Operand:
        """Returns a view of a weight or a gradient, as an array or a Variable."""
        return value

    def settings(self, link: Any) -> dict[str, Any]:
        """Returns the settings that a file must have for its function to compute as ``link``."""
        return {}

    def _filed(self, attribute: str, shape: Shape) -> Shape:
        """Returns the file's shape for a weight that may have several axes for our last one."""
        filed = self.shapes.get(attribute, shape)
        return filed if math.prod(filed[len(shape) - 1 :]) == shape[-1] else shape


class _Affine(Layer):
    kinds = (L.Linear,)

    def build(self) -> Link:
        inputs, first, *more = self.shapes["W"]
        return L.Linear(inputs, math.prod([first, *more]), "b" not in self.names, initialW=0)

    def apply(self, link: Link, step: Step, x: Variable) -> Variable:
        y = on_rows(link, x, step.fields["base_axis"])
        outputs = self.shapes["W"][1:]
        return y.reshape(*y.shape[:-1], *outputs) if math.prod(outputs) == y.shape[-1] else y

    def in_file_layout(self, attribute: str, value: Operand) -> Operand:
        if attribute == "b":
            return value.reshape(self._filed("b", value.shape))
        return value.T.reshape(value.shape[1], *self._filed("W", value.shape[::-1])[1:])


class _Embed(Layer):
    attributes = ("W",)
    kinds = (L.EmbedID,)

    def build(self) -> Link:
        words, first, *more = self.shapes["W"]
        return L.EmbedID(words, math.prod([first, *more]), initialW=0)

    def apply(self, link: Link, step: Step, x: Variable) -> Variable:
        y, features = on_ids(link, x), self.shapes["W"][1:]
        return y.reshape(*x.shape, *features) if math.prod(features) == y.shape[-1] else y

    def in_file_layout(self, attribute: str, value: Operand) -> Operand:
        return value.reshape(len(value), *self._filed("W", value.shape)[1:])

    def settings(self, link: Any) -> dict[str, Any]:
        if link.ignore_label is not None:
            raise NnpError("nnabla's Embed has no ignore_label")
        return {}


class _Convolution(Layer):
    kinds: ClassVar[tuple[type[Link], ...]] = (
        L.Convolution2D,
        L.Convolution1D,
        L.Convolution3D,
        L.ConvolutionND,
        L.DilatedConvolution2D,
    )

    def _built_in(self, step: Step) -> tuple[str, ...]:
        return "pad", "stride", "dilation", "group", "channel_last"

    def _groups(self) -> int:
        return int(self.fields["group"] or 1)

    def _sizes(self) -> tuple[int, int, Shape]:
        first, *rest = self.shapes["W"]
        second, *ksize = rest[-1:] + rest[:-1] if self.fields["channel_last"] else rest
        return first, second, tuple(ksize)

    def _link(self, name: str, in_channels: int, out_channels: int, ksize: Shape) -> Link:
        if len(ksize) not in (1, 2, 3) or self.shapes.get("b", (out_channels,)) != (out_channels,):
            raise ValueError("no link has such weights")
        geometry = self.fields["stride"], self.fields["pad"], self.fields["dilation"]
        stride, pad, dilate = sliding(len(ksize), *geometry)
        if math.prod(map(max, stride, pad, dilate)) > _MOST_GROWTH:
            raise ValueError("only the converter checks that the result is within the size limit")
        groups = self._groups()
        sizes = in_channels, out_channels, ksize, stride, pad, "b" not in self.names
        return getattr(L, f"{name}{len(ksize)}D")(*sizes, initialW=0, dilate=dilate, groups=groups)

    def build(self) -> Link:
        outputs, inputs, ksize = self._sizes()
        return self._link("Convolution", inputs * self._groups(), outputs, ksize)

    def apply(self, link: Link, step: Step, x: Variable) -> Variable:
        return on_images(link, x, step.fields["base_axis"], step.fields["channel_last"])

    def in_file_layout(self, attribute: str, value: Operand) -> Operand:
        if attribute == "W" and self.fields["channel_last"]:
            return value.transpose(0, *range(2, value.ndim), 1)
        return value

    def settings(self, link: Any) -> dict[str, Any]:
        if getattr(link, "cover_all", False):
            raise NnpError("nnabla's Convolution has no cover_all")
        ours = {"pad": link.pad, "stride": link.stride, "dilation": link.dilate}
        sizes = {name: per_axis("save", name, n, link.W.ndim - 2, 0) for name, n in ours.items()}
        return {**sizes, "group": link.groups}


class _Deconvolution(_Convolution):
    kinds = L.Deconvolution2D, L.Deconvolution1D, L.Deconvolution3D, L.DeconvolutionND

    def build(self) -> Link:
        inputs, outputs, ksize = self._sizes()
        return self._link("Deconvolution", inputs, outputs * self._groups(), ksize)

    def _built_in(self, step: Step) -> tuple[str, ...]:
        return *super()._built_in(step), "output_padding"

    def apply(self, link: Any, step: Step, x: Variable) -> Variable:
        more = step.fields["output_padding"]
        if not any(more) or not getattr(link, "_has_output_padding", False):
            return super().apply(link, step, x)

        def padded(images: Variable) -> Variable:  # the link knows only a whole output size
            geometry = step.fields["stride"], step.fields["pad"], step.fields["dilation"]
            size = padded_size(images.shape[2:], link.W.shape[2:], *geometry, more)
            if size != link.outsize:  # a trace takes any new object for a change of state
                link.outsize = size
            return link(images)

        return on_images(padded, x, step.fields["base_axis"], step.fields["channel_last"])

    def _link(self, name: str, in_channels: int, out_channels: int, ksize: Shape) -> Link:
        link = super()._link(name, in_channels, out_channels, ksize)
        vars(link)["_has_output_padding"] = any(self.fields["output_padding"])
        return link

    def settings(self, link: Any) -> dict[str, Any]:
        if getattr(link, "_has_output_padding", False):
            return super().settings(link)
        if any(n is not None for n in np.ravel(link.outsize)):
            raise NnpError("nnabla's Deconvolution has no outsize")
        return {**super().settings(link), "output_padding": (0,) * (link.W.ndim - 2)}


class _BatchNormalization(Layer):
    attributes = "beta", "gamma", "avg_mean", "avg_var"
    kinds = (L.BatchNormalization,)

    def _given(self) -> tuple[str, ...]:
        absent = {"beta": self.fields["no_bias"], "gamma": self.fields["no_scale"]}
        return tuple(name for name in self.attributes if not absent.get(name))

    def _built_in(self, step: Step) -> tuple[str, ...]:
        return "axes", "eps", "no_bias", "no_scale", *["decay_rate"] * step.fields["batch_stat"]

    def build(self) -> Link:
        (shape,), (axis,) = set(self.shapes.values()), self.fields["axes"]
        over = reduced_axes((axis,), len(shape))
        if shape[axis] != math.prod(shape):
            raise ValueError("it has more than one value for a channel")
        return L.BatchNormalization(
            shape[axis],
            self.fields["decay_rate"],
            self.fields["eps"],
            use_gamma="gamma" in self.names,
            use_beta="beta" in self.names,
            axis=None if axis % len(shape) == 1 else over,
        )

    def apply(self, link: Link, step: Step, x: Variable) -> Variable:
        if step.fields["batch_stat"] or not config.train:
            return link(x)
        with using_config("train", False):
            return link(x)

    def in_file_layout(self, attribute: str, value: Operand) -> Operand:
        shape = [1] * len(self.shapes["avg_mean"])
        shape[self.fields["axes"][0]] = value.size
        return value.reshape(shape)

    def settings(self, link: Any) -> dict[str, Any]:
        absent = {"no_bias": link.beta is None, "no_scale": link.gamma is None}
        return {"eps": link.eps, "decay_rate": link.decay, **absent}


LAYERS: dict[str, type[Layer]] = {
    "Affine": _Affine,
    "BatchNormalization": _BatchNormalization,
    "Convolution": _Convolution,
    "Deconvolution": _Deconvolution,
    "Embed": _Embed,
}
