"""Trains a small convolutional network on handwritten digits.

The 1,797 images of 8 by 8 pixels come with scikit-learn. They are from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import chainerlite as chainer
import chainerlite.functions as F
import chainerlite.links as L
from chainerlite import datasets, iterators, metrics, training
from chainerlite.training import extensions

VALIDATION_SIZE = 360


class DigitNet(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.conv1 = L.Convolution2D(1, 32, 3, pad=1, nobias=True)
            self.norm1 = L.BatchNormalization(32)
            self.conv2 = L.Convolution2D(32, 64, 3, pad=1, nobias=True)
            self.norm2 = L.BatchNormalization(64)
            self.scores = L.Linear(None, 10)

    def forward(self, x: np.ndarray) -> chainer.Variable:
        h = F.relu(self.norm1(self.conv1(x)))
        h = F.relu(self.norm2(self.conv2(h)))
        return self.scores(F.dropout(F.max_pooling_2d(h, 2), 0.3))


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network on handwritten digits.")
    parser.add_argument("--epoch", type=int, default=10, help="passes over the training set")
    parser.add_argument("--batchsize", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="-1", help="-1 for the CPU, 0 for the first GPU")
    parser.add_argument("--out", type=Path, default="result", help="folder for the results")
    args = parser.parse_args()
    if args.epoch < 1:
        parser.error(f"--epoch must be 1 or more, got {args.epoch}")
    try:
        device = chainer.get_device(args.device)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    chainer.print_runtime_info()
    np.random.seed(args.seed)

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    examples = datasets.TupleDataset(images, digits.target.astype(np.int32))
    validation, train = datasets.split_dataset_random(examples, VALIDATION_SIZE, args.seed)
    print(f"Training on {len(train)} digits, validating on {len(validation)}\n")

    model = L.Classifier(DigitNet(), metrics={"classes": metrics.Classification})
    optimizer = chainer.optimizers.Adam().setup(model)
    iterator = iterators.SerialIterator(train, args.batchsize)
    updater = training.StandardUpdater(iterator, optimizer, device=device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)

    batches = iterators.SerialIterator(validation, 128, repeat=False, shuffle=False)
    accuracies = ["main/accuracy", "validation/main/accuracy"]
    log = extensions.LogReport()
    trainer.extend(extensions.Evaluator(batches, model, device=device))
    trainer.extend(log)
    trainer.extend(extensions.PlotReport(accuracies, "epoch", filename="accuracy.png"))
    trainer.extend(extensions.MetricPlot("validation/main/classes", "confusion.png"))
    trainer.extend(extensions.PrintReport(["epoch", "main/loss", *accuracies, "elapsed_time"]))
    trainer.extend(extensions.ProgressBar(update_interval=10 if sys.stdout.isatty() else 100))
    trainer.run()

    chainer.serializers.save_npz(args.out / "model.npz", model)
    print(f"\nValidation accuracy: {log.log[-1]['validation/main/accuracy']:.1%}")
    print(f"The log, accuracy.png, confusion.png and model.npz are in {args.out}")


if __name__ == "__main__":
    main()
