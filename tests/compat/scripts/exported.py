"""Networks in the style that Console exports. This runs under nnabla, and ``chainerlite run``.

``exported.py draw`` writes each one's parameters, ``predict`` reads them and saves an ``.nnp``, and
``load`` reads that. Each writes its predictions into a file of its name.
``tests/data/nnp/exported.npz`` is the ``draw.npz`` that nnabla 1.39 wrote.
"""

import sys

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
from nnabla.ext_utils import get_extension_context
from nnabla.initializer import ConstantInitializer
from nnabla.utils import nnp_graph
from nnabla.utils.save import save


def residual(x, y, test=False):
    h = F.mul_scalar(x, 0.5)
    if not test:
        h = F.image_augmentation(h, (3, 11, 9), (0, 0), 1.0, 1.0, 0.1)
    h = PF.convolution(h, 4, (3, 3), (1, 1), (2, 2), with_bias=False, name="Convolution")
    h = PF.batch_normalization(h, (1,), 0.9, 0.0001, not test, name="BatchNormalization")
    h = F.max_pooling(F.relu(h, True), (3, 2), (2, 1), True, (1, 1))
    for i in range(2):
        h1 = PF.convolution(h, h.shape[1], (1, 3), (0, 1), group=2, name=f"Convolution_2[{i}]")
        h = F.leaky_relu(F.add2(h, h1, False), 0.1, True)
    h = PF.depthwise_convolution(h, (3, 3), (1, 1), multiplier=2, name="DepthwiseConvolution")
    h = F.average_pooling(PF.prelu(h, 1, False, name="PReLU"), (2, 4), (2, 4), False)
    return F.categorical_cross_entropy(F.softmax(PF.affine(h, (3,), name="Affine")), y)


def autoencoder(x, y, test=False):
    h = F.elu(PF.convolution(x, 4, (3, 3), (1, 1), name="Convolution"), 1.0)
    h1 = PF.affine(F.max_pooling(h, (4, 4), (4, 4)), (4, 2, 2), name="Affine")
    h1 = PF.deconvolution(F.swish(h1), 6, (4, 4), (1, 1), (2, 2), group=2, name="Deconvolution")
    h1 = PF.instance_normalization(F.unpooling(h1, (2, 2)), name="InstanceNormalization")
    h = PF.group_normalization(F.concatenate(h, h1, axis=1), 2, no_bias=True, name="Group")
    h = PF.depthwise_deconvolution(h, (3, 3), (1, 1), divisor=5, name="DepthwiseDeconvolution")
    return F.sigmoid(F.interpolate(F.pad(h, (0, 1, 1, 0), "reflect"), (1.5, 2)))


def text(x, y, test=False):
    h = PF.embed(F.minimum_scalar(F.floor(F.abs(x) * 4), 6), 7, 4, name="Embed")
    h, batch = F.transpose(h, (1, 0, 2)), x.shape[0]
    state = F.constant(0, (2, 2, batch, 3))
    h, _, _ = PF.lstm(h, state, state, num_layers=2, bidirectional=True, training=not test)
    h, _ = PF.gru(h, F.constant(0, (1, 1, batch, 5)), training=not test, name="GRU")
    h, _ = PF.rnn(h, F.constant(0.5, (1, 1, batch, 4)), with_bias=False, name="RNN")
    return PF.affine(h[-1], (2,), name="Affine")


def unrolled(x, y, test=False):
    h = c = F.constant(0, (x.shape[0], 4))
    steps = []
    for row in F.split(x, axis=1):
        h, c = PF.lstm_cell(row, h, c, 4, name="Cell")
        steps.append(F.tanh(PF.affine(F.concatenate(row, h), (3,), name="Affine")))
    h = F.stack(*steps, axis=1)
    return F.reshape(F.slice(h, (None, 1, None), (None, 4, None), (1, 2, -1)), (h.shape[0], 6))


def binary(x, y, test=False):
    h = PF.mean_subtraction(x, 1, not test, name="MeanSubtraction")
    h = PF.binary_connect_convolution(h, 4, (3, 3), (0, 0), name="BinaryConnectConvolution")
    h = PF.binary_weight_convolution(F.selu(h), 3, (2, 2), name="BinaryWeightConvolution")
    h = PF.fused_batch_normalization(h, batch_stat=not test, name="Fused")
    h = PF.binary_connect_affine(h, (6,), name="BinaryConnectAffine")
    h = PF.batch_normalization(h, decay_rate=0.5, eps=0.01, batch_stat=not test, name="Norm")
    return F.squared_error(PF.binary_weight_affine(F.binary_tanh(h), (1,), name="Last"), y)


def attention(x, y, test=False):
    with nn.parameter_scope("block/one"):
        start = ConstantInitializer(1)
        h = x * nn.parameter.get_parameter_or_create("Parameter", (1, *x.shape[1:]), start)
        q, k = (PF.affine(h, (4,), 2, name=name) for name in ("Query", "Key"))
        weights = F.softmax(F.batch_matmul(q, k, False, True) / np.float32(2), axis=2)
        h = PF.layer_normalization(h + F.batch_matmul(weights, h), (0, 1), name="Norm")
    h = PF.convolution(h, 3, (2,)) @ nn.Variable.from_numpy_array(np.eye(2, 3))
    h = (1 - h) ** 2 / (2 ** F.clip_by_value(-h, -1, 1) - 3) + 1 / (F.exp(h) + 1)
    return F.mean(h[:, ::-1, None, 1:], axis=1) - F.max(h, (1, 2), keepdims=True)


NETWORKS = {
    residual: (3, 11, 9),
    autoencoder: (1, 8, 8),
    text: (5,),
    unrolled: (4, 3),
    binary: (1, 5, 5),
    attention: (4, 3),
}


def main(task):
    nn.set_default_context(get_extension_context("cpu"))
    results = {}
    for network, shape in NETWORKS.items():
        name, random = network.__name__, np.random.RandomState(0)
        nn.clear_parameters()
        examples = results[f"{name}:x"] = random.randn(2, *shape).astype("f")
        if task == "load":
            graph = nnp_graph.NnpLoader(f"{name}.nnp").get_network("net", batch_size=2)
            x, y = graph.inputs["x"], graph.outputs["y"]
        else:
            if task == "predict":
                nn.load_parameters(f"{name}.h5")
            x = nn.Variable((2, *shape))
            y = network(x, nn.Variable.from_numpy_array(np.array([[2], [0]])), test=True)
        for key, parameter in nn.get_parameters(grad_only=False).items():
            if task == "draw":
                parameter.d = random.uniform(
                    0.5 if key[-3:] == "var" else -0.7, 0.7, parameter.shape
                )
            results[f"{name}:{key}"] = parameter.d.astype("f")
        if task == "draw":
            nn.save_parameters(f"{name}.h5")
        x.d = examples
        y.forward(clear_buffer=True)
        results[f"{name}:y"] = y.d.copy()
        if task == "predict":
            net = {"name": "net", "batch_size": 2, "outputs": {"y": y}, "names": {"x": x}}
            executor = {"name": "runtime", "network": "net", "data": ["x"], "output": ["y"]}
            save(f"{name}.nnp", {"networks": [net], "executors": [executor]})
    np.savez_compressed(f"{task}.npz", **results)


if __name__ == "__main__":
    main(sys.argv[1])
