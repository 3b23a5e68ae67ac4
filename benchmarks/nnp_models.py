"""The networks that nnp_inference.py times, each described once for every library."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import common
import numpy as np

BN_EPS = 2e-5
MOBILENET_BLOCKS = (16, 24, 2), (24, 24, 1), (24, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)


class Layer(NamedTuple):
    type: str  # nnabla's name for it
    inputs: list[str]
    output: str
    settings: str  # as nnabla's text
    attributes: dict[str, Any]  # as ONNX's


class Model:
    """Collects layers. Each method takes and returns the names of variables."""

    def __init__(self, *shape: int) -> None:
        self.shapes = {"x": shape}  # of one example
        self.weights: dict[str, np.ndarray] = {}
        self.layers: list[Layer] = []

    def add(
        self,
        kind: str,
        inputs: list[str],
        shape: tuple[int, ...] = (),
        weights: dict[str, np.ndarray] | None = None,
        settings: str = "",
        **attributes: Any,
    ) -> str:
        output = f"{kind}{len(self.layers)}"
        own = {f"{output}/{name}": np.float32(array) for name, array in (weights or {}).items()}
        self.weights |= own
        self.shapes[output] = shape or self.shapes[inputs[0]]
        self.layers.append(Layer(kind, [*inputs, *own], output, settings, attributes))
        return output

    def conv_bn(self, x: str, w: np.ndarray, stride: int = 1) -> str:
        (channels, size, _), pad = self.shapes[x], w.shape[2] // 2
        shape, group = (len(w), size // stride, size // stride), channels // w.shape[1]
        sizes = f"pad {dims(pad, pad)} stride {dims(stride, stride)} dilation {dims(1, 1)}"
        settings = f"convolution_param {{ base_axis: 1 group: {group} {sizes} }}"
        attributes = {"pads": [pad] * 4, "strides": [stride] * 2, "group": group}
        h = self.add("Convolution", [x], shape, {"W": w}, settings, **attributes)
        zeros = np.zeros((1, len(w), 1, 1))
        weights = {"beta": zeros, "gamma": zeros + 1, "mean": zeros, "var": zeros + 1}
        settings = f"batch_normalization_param {{ axes: 1 decay_rate: 0.9 eps: {BN_EPS} }}"
        return self.add("BatchNormalization", [h], (), weights, settings, epsilon=BN_EPS)

    def affine(self, x: str, w: np.ndarray) -> str:
        weights = {"W": w.T, "b": np.zeros(len(w))}
        return self.add("Affine", [x], (len(w),), weights, "affine_param { base_axis: 1 }")

    def head(self, x: str, w: np.ndarray) -> "Model":
        channels, size, _ = self.shapes[x]
        sizes = f"kernel {dims(size, size)} stride {dims(size, size)} pad {dims(0, 0)}"
        settings = f"average_pooling_param {{ {sizes} ignore_border: true }}"
        h = self.add("AveragePooling", [x], (channels, 1, 1), {}, settings, kernel_shape=[size] * 2)
        self.affine(h, w)
        return self

    def save(self, path: Path, batch_size: int = 1) -> None:
        from chainerlite import nnp

        buffers = {name: ("Buffer", (-1, *shape)) for name, shape in self.shapes.items()}
        variables = buffers | {name: ("Parameter", w.shape) for name, w in self.weights.items()}
        lines = [
            f'variable {{ name: "{name}" type: "{kind}" shape {dims(*shape)} }}'
            for name, (kind, shape) in variables.items()
        ]
        for kind, inputs, output, settings, _ in self.layers:
            joins = " ".join([*(f'input: "{name}"' for name in inputs), f'output: "{output}"'])
            lines.append(f'function {{ name: "{output}" type: "{kind}" {joins} {settings} }}')
        nnp.save_parameters(weights := io.BytesIO(), self.weights, ".protobuf")
        text = f'network {{ name: "net" batch_size: {batch_size} {" ".join(lines)} }}'
        nnp.Nnp(text.encode(), weights.getvalue()).save(path)


def dims(*sizes: int) -> str:
    return f"{{ {' '.join(f'dim: {n}' for n in sizes)} }}"


def resnet() -> Model:
    """The network of ``make_resnet`` in workloads_chainer.py."""
    stem, blocks, head = common.resnet_weights()
    model = Model(3, 32, 32)
    x = model.add("ReLU", [model.conv_bn("x", stem)])
    for w1, w2, shortcut, stride in blocks:
        h = model.conv_bn(model.add("ReLU", [model.conv_bn(x, w1, stride)]), w2)
        x = x if shortcut is None else model.conv_bn(x, shortcut, stride)
        x = model.add("ReLU", [model.add("Add2", [h, x])])
    return model.head(x, head)


def mobilenet() -> Model:
    """Blocks as in MobileNetV2: widen six times, filter each channel, and narrow."""
    model = Model(3, 64, 64)
    x = model.add("ReLU6", [model.conv_bn("x", common.weight(2, 16, 3, 3, 3), 2)])
    for i, (c, o, stride) in enumerate(MOBILENET_BLOCKS):
        h = model.add("ReLU6", [model.conv_bn(x, common.weight(10 + i, 6 * c, c, 1, 1))])
        h = model.add("ReLU6", [model.conv_bn(h, common.weight(20 + i, 6 * c, 1, 3, 3), stride)])
        h = model.conv_bn(h, common.weight(30 + i, o, 6 * c, 1, 1))
        x = model.add("Add2", [h, x]) if stride == 1 else h
    return model.head(x, common.weight(3, 10, 64))


def mlp() -> Model:
    model, x = Model(common.MLP_SIZES[0]), "x"
    *hidden, last = common.mlp_weights(common.MLP_SIZES)
    for w in hidden:
        x = model.add("ReLU", [model.affine(x, w)])
    model.affine(x, last)
    return model


MODELS = {make.__name__: make for make in (resnet, mobilenet, mlp)}
