"""Teaches an nnabla model that knows the digits 0 to 4 all ten, and saves it for nnabla.

The 1,797 images of 8 by 8 pixels come with scikit-learn. They are from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import chainerlite as chainer
import chainerlite.links as L
from chainerlite import datasets, iterators, nnp, training
from chainerlite.training import extensions

MODEL = Path(__file__).parent / "models" / "low_digits.nnp"


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes a .nnp on handwritten digits.")
    parser.add_argument("--epoch", type=int, default=8, help="passes over the training set")
    parser.add_argument("--out", type=Path, default="result", help="folder for the results")
    args = parser.parse_args()
    np.random.seed(0)

    archive = nnp.Nnp(MODEL)
    network = archive.get_network("training", outputs="scores")  # cut before its loss
    network["classes/affine"] = L.Linear(None, 10)
    print(network)

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    # The model has seen the low digits, so it is judged on high ones that it is not shown.
    unseen = np.flatnonzero(digits.target >= 5)[::4]
    examples = datasets.TupleDataset(images, digits.target.astype(np.int32))
    train = [examples[i] for i in np.setdiff1d(np.arange(len(images)), unseen)]

    model = L.Classifier(network)
    optimizer = chainer.optimizers.Adam().setup(model)
    updater = training.StandardUpdater(iterators.SerialIterator(train, 32), optimizer)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)
    validation = [examples[i] for i in unseen]
    batches = iterators.SerialIterator(validation, len(unseen), repeat=False, shuffle=False)
    trainer.extend(extensions.Evaluator(batches, model))
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.PrintReport(["epoch", "main/loss", "validation/main/accuracy"]))
    trainer.run()

    # The file's other network shares the layers, so it now has ten classes too.
    archive.save(path := args.out / "all_digits.nnp")
    probabilities = nnp.Nnp(path).get_executor("runtime").execute({"x": images[unseen]})["y"]
    accuracy = np.mean(probabilities.argmax(1) == digits.target[unseen])
    print(f"\n{path} gets {accuracy:.1%} of {len(unseen)} new digits from 5 to 9 right")


if __name__ == "__main__":
    main()
