"""A resumed run has the data of the saved one, and the plain state of its script."""

import numpy as np
import pytest

import chainerlite
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions

X = np.random.RandomState(0).randn(40, 3).astype(np.float32)


def labelled(x):
    return datasets.TupleDataset(x, x.argmax(1).astype(np.int32))


def build(train, iterations, held_out=None, kind=iterators.SerialIterator, out="result"):
    np.random.seed(0)
    model = L.Classifier(L.Linear(3, 3))
    updater = training.StandardUpdater(kind(train, 4), optimizers.SGD().setup(model))
    trainer = training.Trainer(updater, (iterations, "iteration"), out)
    if held_out is not None:
        trainer.extend(extensions.Evaluator(iterators.SerialIterator(held_out, 4, False), model))
    trainer.extend(extensions.snapshot(autoload=True), trigger=(3, "iteration"))
    return trainer


class Wrapped(chainerlite.dataset.DatasetMixin):
    def __init__(self, base):
        self.base = base

    def __len__(self):
        return len(self.base)

    def get_example(self, i):
        return self.base[i]


def in_three(data):
    rest, test = datasets.split_dataset_random(data, 32)
    return *datasets.split_dataset_random(rest, 24), test


SPLITS = {
    "two": lambda data: datasets.split_dataset_random(data, 30),
    "three": in_three,
    "equal": lambda data: datasets.split_dataset_n_random(data, 3),
    "folds": lambda data: sum(datasets.get_cross_validation_datasets_random(data, 3)[1:], ()),
    "wrapped": lambda data: [
        datasets.TransformDataset(Wrapped(datasets.ConcatenatedDataset(part)), tuple)
        for part in datasets.split_dataset_random(data, 30)
    ],
}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("kind", [iterators.SerialIterator, iterators.MultithreadIterator])
def test_a_split_without_a_seed_is_restored_with_all_its_parts(split, kind):
    def run(iterations):
        parts = SPLITS[split](labelled(X))
        build(parts[0], iterations, parts[1], kind).run()
        return [[x.tolist() for x, _ in part] for part in parts]

    assert run(3) == run(6)


def test_a_load_that_fails_takes_the_split_back():
    build(SPLITS["two"](labelled(X))[0], 3).run()
    trainer = build(train := SPLITS["two"](labelled(X))[0], 6)
    before = [x.tolist() for x, _ in train]
    with pytest.raises(ValueError, match="does not use"):
        trainer._extensions.clear()
        serializers.load_npz("result/snapshot_iter_3", trainer, refuse_unused=True)
    assert [x.tolist() for x, _ in train] == before


CHANGES = {
    "size": lambda n: labelled(X[: 30 + n]),
    "own split": lambda n: labelled(np.random.RandomState(n).permutation(X)[:30]),
    "seed": lambda n: datasets.split_dataset_random(labelled(X), 30, seed=n)[0],
    "fold": lambda n: datasets.get_cross_validation_datasets(labelled(X), 4)[n][0],
    "list": lambda n: list(datasets.split_dataset_random(labelled(X), 30)[0]),
    "scale": lambda n: Wrapped(labelled(X * (1 + n))),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", [iterators.SerialIterator, iterators.MultithreadIterator])
def test_other_data_is_refused_until_the_script_allows_it(change, kind):
    build(CHANGES[change](0), 3, kind=kind).run()
    with pytest.raises(ValueError, match=r"iterator:main.*the saved run had.*allow_new_data"):
        build(CHANGES[change](1), 6, kind=kind).run()
    trainer = build(CHANGES[change](1), 6, kind=kind)
    (iterator := trainer.updater.get_iterator("main")).allow_new_data = True
    trainer.run()
    assert (trainer.updater.get_optimizer("main").t, iterator.current_position) == (6, 12)


def test_other_validation_data_is_refused_too():
    build(labelled(X), 3, labelled(X[:8])).run()
    with pytest.raises(ValueError, match=r"validation.*had other examples"):
        build(labelled(X), 6, labelled(X[8:16])).run()


def test_rounding_and_a_moved_folder_are_no_change():
    def data(folder, x):
        files = datasets.TupleDataset([f"{folder}/{i}.png" for i in range(len(x))], labelled(x))
        return datasets.TransformDataset(files, lambda pair: pair[1])

    build(data("/old", X), 3).run()
    (trainer := build(data("C:\\new", np.nextafter(X, 9)), 6)).run()
    assert trainer._resumed_at == 3


def test_an_older_file_cannot_restore_a_split_and_says_so():
    train = SPLITS["two"](labelled(X))[0]
    entries = serializers.serialize(iterators.SerialIterator(train, 4))
    serializers.save_npz("old", {key: x for key, x in entries.items() if "_lite" not in key})
    with pytest.warns(UserWarning, match="give the split a seed"):
        serializers.load_npz("old", iterators.SerialIterator(train, 4))
    with pytest.raises(ValueError, match=r"had 30 examples, and this one has 40.*allow_new_data"):
        serializers.load_npz("old", iterators.SerialIterator(labelled(X), 4))


class Accumulating(training.StandardUpdater):
    def __init__(self, *args, scale):
        super().__init__(*args)
        self.gathered, self.scale, self.noise = 0, scale, np.random.default_rng(1)

    def update_core(self):
        optimizer = self.get_optimizer("main")
        if not self.gathered:
            optimizer.target.cleargrads()
        x, t = self.converter(self.get_iterator("main").next())
        loss = optimizer.target(x + self.noise.normal(size=x.shape).astype("f"), t)
        loss.backward(loss_scale=self.scale)
        self.gathered = (self.gathered + 1) % 4
        if not self.gathered:
            optimizer.update()


class Annealed(chainerlite.Chain):
    def __init__(self):
        super().__init__(used=L.Linear(3), idle=L.Linear(3, 3))
        self.heat = 1.0

    def forward(self, x, t):
        self.heat *= 0.9
        return F.softmax_cross_entropy(self.used(x) / self.heat, t)


@pytest.mark.parametrize("scale", [None, 8])
def test_gradients_counters_and_generators_of_the_script_resume_exactly(scale):
    def run(out, *stops):
        for stop in stops:
            np.random.seed(0)
            optimizer = optimizers.Adam(0.1).setup(model := Annealed())
            updater = Accumulating(iterators.SerialIterator(labelled(X), 4), optimizer, scale=scale)
            trainer = training.Trainer(updater, (stop, "iteration"), out)
            trainer.extend(extensions.snapshot(autoload=True), trigger=(1, "iteration"))
            trainer.run()
        return {key: x.tolist() for key, x in serializers.serialize(model).items()}

    assert run("parts", 1, 2, 4, 7, 12) == run("whole", 12)


def test_a_counter_stays_if_it_was_edited_or_goes_with_other_state():
    class Counting:
        def __init__(self, count, keeps_more):
            self.count, self.keeps_more = count, keeps_more

        def __call__(self, trainer):
            self.count += 1
            if self.keeps_more:
                self.history = [self.count]

    def run(iterations, start):
        trainer = build(labelled(X), iterations)
        counters = Counting(0, False), Counting(start, False), Counting(0, True)
        for counter in counters:
            trainer.extend(counter)
        trainer.run()
        return [counter.count for counter in counters]

    run(3, 0)
    assert run(5, 100) == [5, 102, 2]


def test_an_ordinary_snapshot_holds_no_gradients():
    build(labelled(X), 3).run()
    with np.load("result/snapshot_iter_3") as file:
        assert not [key for key in file if "gradients" in key]
