"""Checksums of seeded recurrent layers. Run under Chainer 7.8.1, it writes the file beside it."""

import json
from pathlib import Path

import numpy as np

STACKS = [f"NStep{bi}{cell}" for cell in ("LSTM", "GRU", "RNNTanh", "RNNReLU") for bi in ("", "Bi")]
LAYERS = [*STACKS, "LSTM", "GRU", "EmbedID"]


def checksum(array):
    return float(array.ravel() @ np.cos(np.arange(array.size)))


def of_layer(chainer, name):
    np.random.seed(0)
    make, F = getattr(chainer.links, name), chainer.functions
    # With many equal lengths and dropout, the order of the sort and of the draws matters.
    xs = [np.random.randn(n, 3).astype("f") for n in np.random.randint(1, 5, 40)]
    if name in STACKS:
        link = make(2, 3, 2, 0.25, initial_bias=chainer.initializers.Normal(0.5))
        *ys, outputs = link(*[None] * link.n_cells, xs)
        ys.append(F.concat(outputs, 0))
    elif name == "EmbedID":
        link = make(4, 2, ignore_label=-1)
        ys = [link(np.random.randint(-1, 4, 9).astype("i"))]
    else:
        link = make(None, 2, bias_init=chainer.initializers.Normal(0.5))
        ys = [link(x[:1]) for x in xs[:3]]
    link.cleargrads()
    sum(F.sum(F.sin(y)) for y in ys).backward()
    numbers = {path: checksum(param.grad) for path, param in sorted(link.namedparams())}
    numbers.update({f"y{i}": checksum(y.array) for i, y in enumerate(ys)})
    return {**numbers, "next random number": np.random.rand()}


if __name__ == "__main__":
    import chainer

    rounded = {
        name: {key: round(value, 5) for key, value in of_layer(chainer, name).items()}
        for name in LAYERS
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(rounded) + "\n")
