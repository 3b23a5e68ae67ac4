"""Trainers that report given values, or that use several devices."""

from chainerlite import iterators, links as L, optimizers, report, training
from chainerlite.training import PRIORITY_WRITER


def reporting(trainer, values):
    trainer.extend(lambda t: report(values(t.updater.iteration)), priority=PRIORITY_WRITER)
    return trainer


def parallel(dataset, devices, length):
    model = L.Classifier(L.Linear(3, 3, initialW=0))
    batches = iterators.SerialIterator(dataset, 8, shuffle=False)
    optimizer = optimizers.MomentumSGD(0.2 / len(devices)).setup(model)
    updater = training.ParallelUpdater(batches, optimizer, devices=devices)
    return training.Trainer(updater, (length, "iteration")), model
