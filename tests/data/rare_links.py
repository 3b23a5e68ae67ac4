"""The rarer links, whose results in Chainer 7.8.1 are in the .npz file beside this.

To write it again, run this file with a Python that has Chainer.
"""

from pathlib import Path

import numpy as np

NUMBERS = Path(__file__).with_suffix(".npz")


def ramp(*shape):
    return np.sin(np.arange(1, np.prod(shape) + 1, dtype=np.float32) ** 2).reshape(shape)


X, H, IMAGES, T = ramp(5, 4), ramp(5, 3), ramp(2, 4, 5, 5), np.int32([0, 2, 1, 1, 3])
# A link's name, its arguments, and its inputs.
CASES = [
    ("BatchRenormalization", (4, 1.5, 0.5, 0.8, 1e-3), [IMAGES]),
    ("Bilinear", (4, 3, 2), [X, H]),
    ("Bilinear", (4, 3, 2, True), [X, H]),
    ("BinaryHierarchicalSoftmax", (4, ((0, 1), (2, (3, 4)))), [X, T]),
    ("BlackOut", (4, [1, 2, 3, 4], 2), [X, T]),
    ("ChildSumTreeLSTM", (4, 3), [H, None, -H, H, X]),
    ("DecorrelatedBatchNormalization", (4, 2, 0.8, 1e-3), [IMAGES]),
    ("DeformableConvolution2D", (4, 2, 3, 2, 1), [IMAGES]),
    ("Inception", (4, 1, 2, 3, 2, 1, 2), [IMAGES]),
    ("InceptionBN", (4, 1, 2, 3, 2, 1, "avg", 2), [IMAGES]),
    ("InceptionBN", (4, 0, 2, 3, 2, 1, "max", None, 2), [IMAGES]),
    ("LocalConvolution2D", (4, 2, None, 3), [IMAGES]),
    ("NaryTreeLSTM", (4, 3, 2), [H, -H, None, H, X]),
    ("SimplifiedDropconnect", (4, 3, 0.3), [X]),
    ("StatefulMGU", (4, 3), [X]),
    ("StatefulPeepholeLSTM", (4, 3), [X]),
    ("StatefulZoneoutLSTM", (4, 3, 0.2, 0.6), [X]),
    ("StatelessMGU", (4, 3), [H, X]),
]
NAMES = {name for name, _, _ in CASES}


def results(library, number):
    """Returns a second call's result, the gradients, and all that the link would save."""
    name, arguments, inputs = CASES[number]
    np.random.seed(number)
    link = getattr(library.links, name)(*arguments)
    if name == "BlackOut":  # whose weights start as zeros here, and as NaN in Chainer
        link.W.array = ramp(4, 4)
    y = [link(*inputs) for _ in range(2)][-1]
    y = y[-1] if isinstance(y, tuple) else y
    link.cleargrads()
    library.functions.sum(y * ramp(*y.shape or (1,)).reshape(y.shape)).backward()
    link.serialize(saved := library.serializers.DictionarySerializer())
    found = {"y": y.array, **saved.target, **{path: p.grad for path, p in link.namedparams()}}
    return {f"{number} {key}": x for key, x in found.items() if x is not None}


if __name__ == "__main__":
    import chainer

    parts = [results(chainer, number) for number in range(len(CASES))]
    np.savez_compressed(NUMBERS, **{key: x for part in parts for key, x in part.items()})
