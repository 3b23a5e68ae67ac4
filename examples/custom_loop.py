"""Domain adaptation in a hand-written loop, with meters, a logger and two endless iterators.

A classifier learns from labelled digits, and is to read other digits that it sees only as faded
copies: pale ink on grey, uneven paper. It gets none of their labels. Instead it is penalized for
the maximum mean discrepancy between the features of the two kinds (as in Long et al., "Learning
Transferable Features with Deep Adaptation Networks", 2015). `--trade-off 0` turns that off.

The 1,797 images of 8 by 8 pixels come with scikit-learn. They are from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import chainerlite as chainer
import chainerlite.functions as F
import chainerlite.links as L
from chainerlite.dataset import concat_examples
from chainerlite.datasets import TransformDataset, TupleDataset
from chainerlite.iterators import ForeverDataIterator, SerialIterator
from chainerlite.loggers import CompleteLogger
from chainerlite.meters import AverageMeter, AverageMeterDict, Meter, ProgressMeter
from chainerlite.transforms import ToTensor

PIXELS, HIDDEN, CLASSES, STEPS = 64, 64, 10, 100


class Network(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.features = chainer.Sequential(
                L.Linear(PIXELS, 2 * HIDDEN), F.relu, L.Linear(2 * HIDDEN, HIDDEN), F.relu
            )
            self.classifier = L.Linear(HIDDEN, CLASSES)


def load() -> tuple[Any, Any, Any]:
    """Returns labelled clear digits, unlabelled faded ones, and labelled faded ones to test on."""
    digits = load_digits()
    images, labels = (digits.data / 16).astype(np.float32), digits.target.astype(np.int32)
    paper = np.linspace(0.2, 0.7, PIXELS, dtype=np.float32)  # darker towards the bottom
    faded = paper + (1 - paper) * 0.6 * images
    source, target, test = np.split(np.random.permutation(len(images)), [800, 1400])
    views = (
        TupleDataset(images[source], labels[source]),
        faded[target],
        TupleDataset(faded[test], labels[test]),
    )
    return tuple(TransformDataset(view, ToTensor()) for view in views)


def discrepancy(a: chainer.Variable, b: chainer.Variable) -> chainer.Variable:
    """Returns the squared distance between the means of two batches, under Gaussian kernels."""
    h, n = F.concat([a, b], axis=0), len(a)
    norms = F.sum(h * h, axis=1, keepdims=True)
    distances = norms + norms.T - 2 * h @ h.T
    distances = distances / F.mean(distances)
    kernel = F.exp(-distances) + F.exp(-2 * distances) + F.exp(-4 * distances)
    return F.mean(kernel[:n, :n]) + F.mean(kernel[n:, n:]) - 2 * F.mean(kernel[:n, n:])


def train(optimizer: Any, source: Any, target: Any, epoch: int, args: argparse.Namespace) -> None:
    model = optimizer.target
    meters, weight = AverageMeterDict(["Loss", "Gap", "Accuracy"], ":.3f"), Meter("Weight", ":.2f")
    progress = ProgressMeter(STEPS, [*meters.values(), weight], prefix=f"Epoch: [{epoch}]")
    for step in range(1, STEPS + 1):
        x, t = concat_examples(next(source), args.device)
        x_faded = concat_examples(next(target), args.device)
        # It grows from 0, since at first the features have nothing worth matching.
        weight.update(args.trade_off * np.tanh(5 * (epoch + step / STEPS) / args.epoch))

        h = model.features(x)
        y = model.classifier(h)
        loss, gap = F.softmax_cross_entropy(y, t), discrepancy(h, model.features(x_faded))
        model.cleargrads()
        (loss + weight.val * gap).backward()
        optimizer.update()

        meters.update({"Loss": loss, "Gap": gap, "Accuracy": F.accuracy(y, t)}, n=len(x))
        if step % 50 == 0:
            progress.display(step)


def evaluate(model: Network, test: Any, args: argparse.Namespace) -> float:
    accuracy = AverageMeter("Accuracy")
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        for batch in SerialIterator(test, args.batchsize, repeat=False, shuffle=False):
            x, t = concat_examples(batch, args.device)
            accuracy.update(F.accuracy(model.classifier(model.features(x)), t), n=len(x))
    return accuracy.avg


def main() -> None:
    parser = argparse.ArgumentParser(description="Adapts a classifier of digits to faded ones.")
    parser.add_argument("--epoch", type=int, default=5, help=f"rounds of {STEPS} steps")
    parser.add_argument("--batchsize", type=int, default=32)
    parser.add_argument("--trade-off", type=float, default=1.0, help="0 for no adaptation")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="-1", help="-1 for the CPU, 0 for the first GPU")
    parser.add_argument("--out", type=Path, default="result", help="folder for the results")
    args = parser.parse_args()
    for name in "epoch", "batchsize":
        if getattr(args, name) < 1:
            parser.error(f"--{name} must be 1 or more, got {getattr(args, name)}")
    try:
        args.device = chainer.get_device(args.device)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    np.random.seed(args.seed)

    clear, faded, test = load()
    # The two run out at different steps, and each then starts again in a new order.
    source = ForeverDataIterator(SerialIterator(clear, args.batchsize, repeat=False))
    target = ForeverDataIterator(SerialIterator(faded, args.batchsize, repeat=False))
    model = Network()
    model.to_device(args.device)
    optimizer = chainer.optimizers.Adam().setup(model)

    with CompleteLogger(args.out) as logger:
        print(f"Training on {len(clear)} labelled clear digits and {len(faded)} unlabelled faded")
        for epoch in range(args.epoch):
            train(optimizer, source, target, epoch, args)
            print(f"Accuracy on {len(test)} other faded digits: {evaluate(model, test, args):.3f}")
            chainer.serializers.save_npz(logger.get_checkpoint_path("latest"), model)
        print(f"The log and checkpoints/latest.npz are in {args.out}")


if __name__ == "__main__":
    main()
