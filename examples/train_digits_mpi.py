"""Trains the network of train_digits.py on several processes.

    mpiexec -n 2 python examples/train_digits_mpi.py

Stop it at any moment, and the same command with --resume goes on from the last snapshot.
"""

import argparse
import os
from pathlib import Path

# Each rank is one core's worth of work. This has to come before NumPy is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
from sklearn.datasets import load_digits
from train_digits import VALIDATION_SIZE, DigitNet

import chainerlite as chainer
import chainerlite.links as L
from chainerlite import datasets, distributed, iterators, training
from chainerlite.training import extensions


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network on several processes.")
    parser.add_argument("--epoch", type=int, default=10, help="passes over the training set")
    parser.add_argument("--batchsize", type=int, default=16, help="on each rank")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gpu", action="store_true", help="give each rank a GPU of its machine")
    parser.add_argument("--resume", action="store_true", help="go on from the last snapshot")
    parser.add_argument("--out", type=Path, default="result", help="folder for the results")
    args = parser.parse_args()
    if args.epoch < 1:
        parser.error(f"--epoch must be 1 or more, got {args.epoch}")
    comm = distributed.create_communicator()
    device = chainer.get_device(comm.intra_rank if args.gpu else -1)
    device.use()
    np.random.seed(args.seed + comm.rank)  # so that each rank has dropout masks of its own

    train = validation = None
    if comm.rank == 0:
        digits = load_digits()
        images = (digits.images[:, None] / 16).astype(np.float32)
        examples = datasets.TupleDataset(images, digits.target.astype(np.int32))
        validation, train = datasets.split_dataset_random(examples, VALIDATION_SIZE, args.seed)
        print(f"Training on {len(train)} digits, validating on {len(validation)}")
        print(f"Ranks: {comm.size}, each with batches of {args.batchsize}\n")
    train = distributed.scatter_dataset(train, comm)
    validation = distributed.scatter_dataset(validation, comm)

    model = L.Classifier(DigitNet())
    optimizer = distributed.create_multi_node_optimizer(chainer.optimizers.Adam(), comm)
    optimizer.setup(model)
    iterator = iterators.SerialIterator(train, args.batchsize)
    updater = training.StandardUpdater(iterator, optimizer, device=device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)

    # These communicate, so every rank has them.
    batches = iterators.SerialIterator(validation, 120, repeat=False, shuffle=False)
    evaluator = extensions.Evaluator(batches, model, device=device)
    snapshot = extensions.snapshot(autoload=args.resume, n_retains=2, snapshot_on_signal=True)
    trainer.extend(distributed.extensions.AllreducePersistent(model, comm))
    trainer.extend(distributed.create_multi_node_evaluator(evaluator, comm))
    trainer.extend(distributed.extensions.ObservationAggregator(comm, comm_trigger=(1, "epoch")))
    trainer.extend(distributed.extensions.multi_node_snapshot(comm, snapshot))

    if comm.rank == 0:
        columns = ["epoch", "main/loss", "main/accuracy", "validation/main/accuracy"]
        trainer.extend(log := extensions.LogReport())
        trainer.extend(extensions.PrintReport([*columns, "elapsed_time"]))
    trainer.run()

    if comm.rank == 0:
        chainer.serializers.save_npz(args.out / "model.npz", model)
        print(f"\nValidation accuracy: {log.log[-1]['validation/main/accuracy']:.1%}")
        print(f"The log, the snapshots and model.npz are in {args.out}")


if __name__ == "__main__":
    main()
