"""Caffe's files and GoogLeNet, against Chainer's."""

import warnings

import numpy as np
import pytest

from tests.links.caffe_files import NETWORKS, X, ramp, save
from tests.oracle.comparing import same

with warnings.catch_warnings(action="ignore"):  # protobuf warns of Chainer's generated code
    import chainer.links.caffe  # noqa: F401


@pytest.mark.parametrize("kind", NETWORKS)
def test_chainer_reads_our_description_of_the_format_alike(kind):
    path = save(*NETWORKS[kind])

    def call(library, x):
        with library.using_config("train", False):
            return library.links.caffe.CaffeFunction(path)({"x": x}, ["y"])

    same(call, X)


def test_a_seeded_googlenet():
    def call(library):
        model = library.links.GoogLeNet(None)
        with library.using_config("train", False):
            found = model(ramp(1, 3, 224, 224) * np.float32(100), model.available_layers)
        return found, model.available_layers

    same(call)
