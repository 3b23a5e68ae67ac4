"""A pickle of a trainer that has yet to run, a used optimizer and a summary, as a release wrote it.

To store one, run ``python pickles.py NAME`` here, with the release that is to write it.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import chainerlite
from chainerlite import functions as F, links as L, training
from chainerlite.training import extensions


def build():
    np.random.seed(0)
    x = np.random.randn(8, 3).astype(np.float32)
    examples = chainerlite.datasets.TupleDataset(x, x.argmax(1).astype(np.int32))
    layers = chainerlite.Sequential(L.Linear(3, 3), F.relu, L.Linear(3, 3))
    layers.insert(0, L.BatchNormalization(3))
    optimizer = chainerlite.optimizers.MomentumSGD(0.1).setup(model := L.Classifier(layers))
    layers[1].disable_update()
    optimizer.update(model, *chainerlite.dataset.concat_examples(examples[:]))
    summary = chainerlite.DictSummary() << {"loss": model.loss.item()} << {"loss": (1, 3)}
    model.y = model.loss = model.accuracy = None

    batches, held_out = (
        chainerlite.iterators.SerialIterator(examples, 4, repeat, False) for repeat in (True, False)
    )
    stop = training.triggers.EarlyStoppingTrigger(max_trigger=(3, "epoch"))
    trainer = training.Trainer(training.StandardUpdater(batches, optimizer), stop)
    trainer.extend(extensions.Evaluator(held_out, model))
    trainer.extend(extensions.LinearShift("lr", (0.1, 0.01), (1, 5)))
    trainer.extend(extensions.MicroAverage("main/accuracy", "main/loss", "ratio"))
    trainer.extend(extensions.LogReport())
    return trainer, summary


def finish(trainer, summary):
    trainer.run()
    entry = trainer.get_extension("LogReport").log[-1]
    return {**entry, "elapsed_time": 0, **(summary << {"loss": 2}).make_statistics()}


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(build()))
