"""Records what Chainer 7.8.1 and 1.24 pickle, and what 1.24's spellings compute.

To write the files beside this again, run it with a Python that has each. Chainer 1.24 needs
Python 3.6 and NumPy 1.13, so the file keeps to that syntax.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def ramp(*shape):
    return np.sin(np.arange(1, np.prod(shape) + 1, dtype=np.float32) ** 2).reshape(shape)


X, IMAGES, T = ramp(2, 3), ramp(2, 2, 4, 4), np.int32([0, 1])


def links(chainer):
    """Returns links by name, each with its inputs."""
    L, F = chainer.links, chainer.functions
    made = {
        "classifier": (L.Classifier(L.Linear(3, 2)), X, T),
        "linear": (L.Linear(3, 2), X),
        "convolution": (L.Convolution2D(2, 2, 3, pad=1), IMAGES),
        "deconvolution": (L.DeconvolutionND(2, 2, 2, 3), IMAGES),
        "normalization": (L.BatchNormalization(2), IMAGES),
        "embedding": (L.EmbedID(3, 2), T),
        "lstm": (L.LSTM(3, 2), X),
        "stacked": (L.NStepLSTM(1, 3, 2, 0), None, None, [X]),
        "sampling": (L.NegativeSampling(3, [1, 2], 1), X, T),
        "tree": (L.BinaryHierarchicalSoftmax(3, ((0, 1), 2)), X, T),
    }
    if hasattr(chainer, "link_hooks"):
        made["lazy"] = L.Linear(None, 2), X
        made["sequential"] = chainer.Sequential(L.Linear(3, 4), F.relu, L.Linear(4, 2)), X
        made["hook"] = L.Linear(3, 2).add_hook(chainer.link_hooks.SpectralNormalization()), X
    return made


def train(chainer, link, optimizer, inputs):
    """Takes two steps, and returns the results on the way."""

    def wrapped(x):
        return (
            [*map(wrapped, x)] if isinstance(x, list) else x if x is None else chainer.Variable(x)
        )

    def loss():
        y = link(*wrapped(list(inputs)))
        y = y[0] if isinstance(y, tuple) else y
        seen.append(y.data.tolist())
        return chainer.functions.sum((y - 1) ** 2)

    seen = []
    np.random.seed(0)
    for _ in range(2):
        optimizer.update(loss)
    return seen


def pickles(chainer):
    for name, (link, *inputs) in links(chainer).items():
        optimizer = chainer.optimizers.Adam() if len(name) % 2 else chainer.optimizers.MomentumSGD()
        optimizer.setup(link)
        optimizer.add_hook(chainer.optimizer.WeightDecay(0.1))
        if name != "lazy":
            train(chainer, link, optimizer, inputs)
        if name == "lstm":
            link.reset_state()
        yield (
            name,
            pickle.dumps((link, optimizer, inputs), 2),
            train(chainer, link, optimizer, inputs),
        )


def spellings(chainer):
    """Returns the numbers of a script that is written for Chainer 1."""
    L, F, V = chainer.links, chainer.functions, chainer.Variable
    np.random.seed(0)
    model = chainer.FunctionSet(
        first=F.Linear(3, 4, wscale=4, bias=0.5), normalize=F.BatchNormalization(4)
    )
    model.last = L.LSTM(4, 2)
    optimizer = chainer.optimizers.MomentumSGD(0.1)
    optimizer.setup(model)

    def run(train):
        h = model.normalize(model.first(V(X, volatile=not train)), test=not train)
        model.last.reset_state()
        return model.last(F.dropout(F.relu(h, use_cudnn=False), train=train))

    found = {}
    for step in range(2):
        optimizer.zero_grads()
        F.softmax_cross_entropy(run(True), V(T), False, False).backward()
        found[f"norm {step}"] = optimizer.compute_grads_norm()
        optimizer.clip_grads(0.1)
        optimizer.weight_decay(0.01)
        optimizer.update()
    y = run(False)
    found.update(y=y.data, flags=[y.volatile == "on", y.creator is None], length=len(V(X)))
    convolve = L.Convolution2D(2, 1, 3, 1, 1, 0.25, 0.5)
    found["pooled"] = F.max_pooling_2d(convolve(V(IMAGES)), 2, use_cudnn=False).data
    found["gru"] = L.GRU(3)(V(X), V(-X)).data
    found["column"] = F.matmul(V(X), V(X[0])).data
    found["split"] = F.split_axis(V(X), 1, 0).data
    found["late"] = len(list(L.Linear(None, 2).params()))
    return {key: np.asarray(x, float).tolist() for key, x in found.items()}


def trainer(chainer, epochs):
    examples = chainer.datasets.TupleDataset(X, T)
    model = chainer.links.Classifier(chainer.links.Linear(3, 2, initialW=ramp(2, 3)))
    optimizer = chainer.optimizers.Adam(0.1)
    optimizer.setup(model)
    batches = chainer.iterators.SerialIterator(examples, 1, shuffle=False)
    updater = chainer.training.StandardUpdater(batches, optimizer)
    made = chainer.training.Trainer(updater, (epochs, "epoch"), ".")
    made.extend(chainer.training.extensions.LogReport(log_name=None))
    made.extend(chainer.training.extensions.ExponentialShift("alpha", 0.9))
    return made


if __name__ == "__main__":
    import chainer

    if sys.version_info >= (3, 7):  # noqa: UP036
        import chainer.link_hooks
    else:
        import chainer.training.extensions

        stopped = trainer(chainer, 2)
        stopped.run()
        chainer.serializers.save_npz(str(HERE / "chainer-1.24.0.npz"), stopped)
        (HERE / "chainer-1.24.0.json").write_text(json.dumps(spellings(chainer)) + "\n")
    np.random.seed(0)
    path = HERE / f"chainer-{chainer.__version__}.pickle"
    path.write_bytes(pickle.dumps(list(pickles(chainer)), 2))
