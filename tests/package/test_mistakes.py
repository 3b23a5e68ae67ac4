"""What a beginner gets wrong is answered with what to do about it."""

import re
import sys
import traceback
import warnings

import numpy as np
import pytest

import chainerlite as chainer
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    nnp,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions as E
from tests.nnp import models

X = np.linspace(0, 1, 32, dtype=np.float32).reshape(8, 4)
T = np.arange(8, dtype=np.int32) % 3
IMAGES = np.zeros((2, 3, 8, 8), np.float32)


def classifier():
    return L.Classifier(L.Linear(4, 3))


def train(*extensions, model=None, data=None):
    batches = iterators.SerialIterator(datasets.TupleDataset(X, T) if data is None else data, 4)
    optimizer = optimizers.SGD().setup(model or classifier())
    trainer = training.Trainer(training.StandardUpdater(batches, optimizer), (1, "epoch"))
    for extension in extensions:
        trainer.extend(extension)
    trainer.run(show_loop_exception_msg=False)
    return trainer


def set_up(inside, outside):
    model = chainer.Chain()
    with model.init_scope():
        model.first = inside
    model.second = outside
    optimizers.SGD().setup(model)


def step_without_clearing():
    optimizer = optimizers.SGD().setup(model := classifier())
    model(X, T).backward()
    optimizer.update()


def step_without_backward():
    optimizer = optimizers.SGD().setup(model := classifier())
    model.cleargrads()
    model(X, T)
    optimizer.update()


def step(optimizer):
    optimizer.setup(model := classifier()).update(model, X, T)


def reload(saved, into, name="model.npz"):
    serializers.save_npz("model.npz", saved)
    serializers.load_npz(name, into)


def without(package, call):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, package, None)
        call()


def regress():
    L.Classifier(L.Linear(4, 1), F.mean_squared_error)(X, X[:, :1])


MISTAKES = {
    "float64 data": (lambda: L.Linear(4, 3)(X.astype(float)), "convert with astype"),
    "uint8 images": (lambda: L.Convolution2D(3, 4, 3)(IMAGES.astype("u1")), "(numpy.float32)"),
    "a list as data": (lambda: L.Linear(3)(X.tolist()), "numpy.asarray(value, 'float32')"),
    "float labels": (lambda: classifier()(X, T.astype("f")), "astype(numpy.int32)"),
    "one-hot labels": (lambda: classifier()(X, np.eye(3, dtype="i")[T]), "t.argmax(axis=1)"),
    "labels in a column": (lambda: classifier()(X, T[:, None]), "t.reshape((8,))"),
    "labels from 1": (lambda: classifier()(X, T + 1), "number the labels from 0"),
    "targets in a row": (lambda: F.mean_squared_error(X[:, :1], X[:, 0]), "reshape one to"),
    "regression in a Classifier": (regress, "compute_accuracy = False"),
    "no batch axis": (lambda: L.Convolution2D(3, 4, 3)(IMAGES[0]), "x[None]"),
    "channels last": (lambda: L.Convolution2D(3, 4, 3)(IMAGES.swapaxes(1, 3)), "go on axis 1"),
    "a wrong input size": (lambda: L.Linear(5, 3)(X), "in_size=None"),
    "a wrong normalization size": (lambda: L.BatchNormalization(4)(IMAGES), "the size 3"),
    "no init_scope": (lambda: set_up(None, L.Linear(3)), "Chain.second inside `with self.init"),
    "a layer after init_scope": (lambda: set_up(L.Linear(3), L.Linear(3)), "Chain.second inside"),
    "a gain after init_scope": (
        lambda: set_up(L.Linear(3), chainer.Parameter(1.0, (4,))),
        "Chain.second inside",
    ),
    "a trigger as an extension": (
        lambda: train(training.triggers.EarlyStoppingTrigger()),
        "give it as the stop_trigger",
    ),
    "a trigger for a snapshot": (
        lambda: E.snapshot_object(classifier(), "best", trigger=(1, "epoch")),
        "give that to trainer.extend",
    ),
    "layers in a list": (lambda: set_up([L.Linear(3)], None), "Chain.first as a ChainList"),
    "a list for Sequential": (lambda: chainer.Sequential([F.relu]), "Sequential(*layers)"),
    "a class as the model": (lambda: L.Classifier(L.Linear), "make one with Linear(...)"),
    "no loss": (lambda: train(model=L.Linear(4, 3)), "wrap the model in L.Classifier"),
    "no cleargrads": (step_without_clearing, "call model.cleargrads() and then"),
    "no backward": (step_without_backward, "call loss.backward()"),
    "no setup": (lambda: optimizers.SGD().update(), "call setup(model)"),
    "Adam's lr": (lambda: setattr(optimizers.Adam(), "lr", 0.1), "set alpha"),
    "lr for Adam": (lambda: optimizers.AMSBound(lr=0.1), "Adam calls it alpha"),
    "momentum for SGD": (lambda: optimizers.SGD(lr=0.1, momentum=0.9), "MomentumSGD"),
    "weight decay as a keyword": (lambda: optimizers.Adam(weight_decay=0.1), "add_hook("),
    "AdamW's decay": (lambda: optimizers.AdamW(weight_decay=0.1), "alpha * weight_decay"),
    "a rate from YAML": (lambda: step(optimizers.Adam("1e-3")), "got '1e-3'; convert it"),
    "no optimizer": (lambda: training.StandardUpdater(iter([]), classifier()), ".setup(model)"),
    "a pair as the dataset": (lambda: train(data=(X, T)), "TupleDataset"),
    "a share to split at": (lambda: datasets.split_dataset(X, 0.8), "int(0.8 * len(dataset))"),
    "a misspelt printed key": (
        lambda: train(E.LogReport(), E.PrintReport(["main/acuracy"])),
        "did you mean 'main/accuracy'",
    ),
    "a shortened plotted key": (lambda: train(E.PlotReport("main/acc")), "mean 'main/accuracy'"),
    "a logged key with no owner": (lambda: train(E.LogReport(["loss"])), "mean 'main/loss'"),
    "no LogReport": (lambda: train(E.PrintReport(["epoch"])), "add it with trainer.extend"),
    "a Variable as a number": (lambda: float(F.sum(X)), "use its .item()"),
    "a Variable rounded": (lambda: round(F.sum(X), 2), "use its .item()"),
    "a Variable in argmax": (lambda: np.argmax(F.relu(X), axis=1), "pass its .array"),
    "a Variable in mean": (lambda: np.mean(F.relu(X)), "pass its .array"),
    "a Variable in a format": (lambda: f"{F.sum(X):.3f}", "use its .item()"),
    "a missing extra": (
        lambda: without("matplotlib", lambda: E.PlotReport("main/loss")),
        "pip install matplotlib",
    ),
    "a wrong path": (lambda: reload(classifier(), classifier(), "model"), "mean 'model.npz'"),
    "a wrong folder": (lambda: nnp.Nnp("models/a.nnp"), "has no 'models'; check the path"),
    "no folder to save in": (lambda: serializers.save_npz("a/b", classifier()), "os.makedirs"),
    "a folder as an image list": (lambda: datasets.LabeledImageDataset("."), "make the list"),
    "a snapshot as a model": (lambda: reload(train(), classifier()), "'updater/model:main/' at"),
    "a model as a snapshot": (lambda: reload(classifier(), train()), "no snapshot of a Trainer"),
    "a layer's name as an attribute": (
        lambda: setattr(nnp.Nnp(models.BY_NNABLA).get_network("runtime"), "classes", L.Linear(3)),
        "assign to net['classes/affine']",
    ),
    "a predictor's file": (lambda: reload(L.Linear(4, 3), classifier()), "the part 'predictor'"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_message_says_what_to_do(name):
    mistake, cure = MISTAKES[name]
    with warnings.catch_warnings(action="error"), pytest.raises(Exception) as caught:
        mistake()
    assert cure in "".join(traceback.format_exception_only(caught.value))


def test_the_path_that_is_suggested_loads_the_model():
    trainer, model = train(), classifier()
    with pytest.raises(KeyError) as caught:
        reload(trainer, model)
    serializers.load_npz("model.npz", model, re.search("put '(.*)' at", str(caught.value))[1])
    trained = trainer.updater.get_optimizer("main").target
    assert np.array_equal(model.predictor.W.array, trained.predictor.W.array)


@pytest.mark.filterwarnings("error")
def test_what_is_done_on_purpose_gets_no_warning():
    frozen, loaded, copied = (chainer.Sequential(L.Linear(3, 3)) for _ in range(3))
    frozen.disable_update()
    reload(frozen, loaded)
    copied.copyparams(frozen)
    set_up(L.Linear(3), [frozen, loaded, copied])
    set_up(L.Linear(3), L.Convolution2D(1, 1, 3, initialW=1 / 9))  # a fixed filter
    set_up(layer := L.Linear(3), [layer])
    set_up(L.Linear(3), optimizers.SGD().setup(L.Linear(3)).target)
    later = ["validation/main/loss", "test/loss", "main/loss_2", "main/loss2", "lr"]
    train(E.LogReport(), E.PrintReport(later), E.PlotReport(later))


def test_what_numpy_can_do_with_a_variable_it_still_does():
    x = chainer.Variable(X)
    assert (np.shape(x), np.ndim(x), np.size(x)) == (X.shape, X.ndim, X.size)
    np.sum(x).backward()
    assert np.array_equal(x.grad, np.ones_like(X))
    assert np.sum([F.sum(x), F.sum(x) * 3]).item() == pytest.approx(4 * X.sum())


def test_a_subclass_of_an_optimizer_takes_the_keywords_that_it_likes():
    class Mine(optimizers.Adam):
        def __init__(self, **settings):
            super().__init__(alpha=settings["lr"])

    assert Mine(lr=0.5).alpha == 0.5


@pytest.mark.skipif(sys.platform == "win32", reason="it says that permission is denied")
def test_a_folder_in_place_of_a_snapshot_is_answered():
    with pytest.raises(IsADirectoryError, match="Name one of the files in that folder"):
        serializers.load_npz(".", train())


@pytest.mark.parametrize(
    "hold", [chainer.Sequential, lambda x: {"x": x}, lambda x: [(1, x)], lambda x: {"x": [x]}]
)
def test_a_layer_in_any_container_that_is_left_out_is_named(hold):
    with pytest.warns(UserWarning, match=r"Chain\.second will be neither trained nor saved"):
        set_up(L.Linear(3), hold(L.Linear(3)))


def test_a_layer_that_is_left_out_after_setup_is_named_at_the_first_update():
    optimizer = optimizers.SGD().setup(model := classifier())
    model.extra = L.Linear(3)
    with pytest.warns(UserWarning, match=r"Classifier\.extra will be neither"):
        optimizer.update(model, X, T)
