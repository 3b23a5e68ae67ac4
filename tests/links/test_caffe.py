"""Networks and weights from ``.caffemodel`` files."""

from pathlib import Path

import numpy as np
import pytest

from chainerlite import functions as F, links as L, serializers
from chainerlite.links.caffe import CaffeFunction
from tests.links.caffe_files import NETWORKS, B, W, X, layer, ramp, save

EXPECTED = {
    "Convolution": lambda: F.convolution_2d(X, W, B[:2], 2, 1, groups=2),
    "InnerProduct": lambda: F.linear(X, ramp(4, 100), B),
    "BatchNorm": lambda: F.bias(X, -B) / 3,
    "Scale": lambda: F.scale(X - 1, B),
    "LRN": lambda: F.local_response_normalization(X, 3, 1, 0.2),
    "Pooling": lambda: F.max_pooling_2d(X, 2),
    "Eltwise": lambda: F.relu(X),
    "Concat": lambda: F.identity(np.roll(X, -1, 1)),
    "Softmax": lambda: F.softmax(X),
}


def result(*layers, x=X, **options):
    return CaffeFunction(save(*layers))({"x": x}, ["y"], **options)[0].array


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_layer_computes_what_caffe_describes(kind):
    np.testing.assert_allclose(result(*NETWORKS[kind]), EXPECTED[kind]().array, atol=1e-5)


def test_an_average_over_the_edge_divides_by_the_part_that_is_inside():
    pooling = layer("Pooling", "y", pooling_param={"pool": 1, "kernel_size": 2, "stride": 2})
    assert result(pooling, x=np.ones((1, 1, 3, 3), "f")).tolist() == [[[[1, 1], [1, 1]]]]


@pytest.mark.filterwarnings("ignore:.*Exotic layer 'odd'. it is left out")
def test_a_result_never_passes_over_a_layer_that_was_left_out():
    layers = layer("Exotic", "odd", top="x"), layer("AbsVal", "y")
    with pytest.raises(NotImplementedError, match="'y' needs the layer 'odd'"):
        result(*layers)
    np.testing.assert_array_equal(result(*layers, disable=["odd"]), abs(X))


def test_a_damaged_file_is_named():
    whole = Path(save(*NETWORKS["Convolution"])).read_bytes()
    for data in b"", b'name: "LeNet"\n', whole[:-9]:
        Path("net.caffemodel").write_bytes(data)
        with pytest.raises(ValueError, match=r"needs a whole, binary \.caffemodel, got net"):
            CaffeFunction("net.caffemodel")
    with pytest.raises(ValueError, match="Convolution layer 'y': needs 2-d filters"):
        result(layer("Convolution", "y", arrays=[B]))


def layers_of(model):
    for path, link in model.namedlinks():
        if isinstance(link, L.BatchNormalization):
            for x in link.avg_mean, link.avg_var, link.gamma.array, link.beta.array:
                x[...] = np.random.rand(x.size)
            moments, scale = model._caffes_names(path)
            yield layer("BatchNorm", moments, arrays=[link.avg_mean, link.avg_var])
            arrays = [link.gamma.array, link.beta.array]
            yield layer("Scale", scale, arrays=arrays, scale_param={"bias_term": True})
        elif link._params:
            kind = "InnerProduct" if isinstance(link, L.Linear) else "Convolution"
            yield layer(kind, *model._caffes_names(path), arrays=[p.array for p in link.params()])


def contents(model):
    model.serialize(saved := serializers.DictionarySerializer())
    return {key: hash(x.tobytes()) for key, x in saved.target.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (L.GoogLeNet, "conv1/7x7_s2 inception_4e/5x5_reduce loss2/classifier"),
        (L.ResNet50Layers, "scale_conv1 res2a_branch1 bn4f_branch2c fc1000"),
    ],
)
def test_a_vision_model_loads_and_converts_caffes_weights(kind, names):
    layers = list(layers_of(model := kind(None)))
    assert set(names.split()) <= {each["name"] for each in layers}
    kind.convert_caffemodel_to_npz(save(*layers), "net.npz")
    assert contents(kind("net.caffemodel")) == contents(kind("net.npz")) == contents(model)
    with pytest.raises(ValueError, match=r"net\.caffemodel is not this network"):
        kind(save(*layers[:-1]))
