"""Trains a generative adversarial network on handwritten digits, with an updater of its own.

The 1,797 images of 8 by 8 pixels come with scikit-learn. They are from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.image import imsave
from sklearn.datasets import load_digits

import chainerlite as chainer
import chainerlite.functions as F
import chainerlite.links as L
from chainerlite import iterators, training
from chainerlite.training import extensions

PIXELS, HIDDEN, LATENT = 64, 128, 16


class Generator(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.layer1 = L.Linear(LATENT, HIDDEN, nobias=True)
            self.norm1 = L.BatchNormalization(HIDDEN)
            self.layer2 = L.Linear(HIDDEN, HIDDEN, nobias=True)
            self.norm2 = L.BatchNormalization(HIDDEN)
            self.pixels = L.Linear(HIDDEN, PIXELS)

    def forward(self, count: int) -> chainer.Variable:
        """Returns that many images, made from noise."""
        noise = self.device.send(np.random.randn(count, LATENT).astype(np.float32))
        h = F.relu(self.norm1(self.layer1(noise)))
        h = F.relu(self.norm2(self.layer2(h)))
        return F.sigmoid(self.pixels(h))


class Discriminator(chainer.Chain):
    def __init__(self) -> None:
        super().__init__()
        with self.init_scope():
            self.layer1 = L.Linear(PIXELS, HIDDEN)
            self.layer2 = L.Linear(HIDDEN, HIDDEN)
            self.score = L.Linear(HIDDEN, 1)

    def forward(self, x: chainer.Variable | np.ndarray) -> chainer.Variable:
        """Returns the log odds that each image is real."""
        h = F.leaky_relu(self.layer1(2 * chainer.as_variable(x) - 1))
        return self.score(F.leaky_relu(self.layer2(h)))


class GANUpdater(training.StandardUpdater):
    """Takes a step of the discriminator, then one of the generator against it."""

    def update_core(self) -> None:
        generator = self.get_optimizer("generator").target
        discriminator = self.get_optimizer("discriminator").target
        real = self.converter(self.get_iterator("main").next(), self.device)
        fake = generator(len(real))

        # The bare array, so that this gradient stops short of the generator.
        mistakes = F.softplus(-discriminator(real)) + F.softplus(discriminator(fake.array))
        self.minimize("discriminator", F.mean(mistakes))
        self.minimize("generator", F.mean(F.softplus(-discriminator(fake))))

    def minimize(self, name: str, loss: chainer.Variable) -> None:
        optimizer = self.get_optimizer(name)
        optimizer.target.cleargrads()
        loss.backward()
        optimizer.update()
        chainer.report({"loss": loss}, optimizer.target)


def save_picture(path: Path, images: chainer.Variable, rows: int) -> None:
    """Saves the images as a grid, dark on light."""
    tiles = F.pad(images.reshape(rows, -1, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)], "constant")
    grid = chainer.cuda.to_cpu(F.swapaxes(tiles, 1, 2).reshape(rows * 10, -1).array)
    imsave(path, grid.repeat(5, 0).repeat(5, 1), vmin=0, vmax=1, cmap="gray_r")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a GAN on handwritten digits.")
    parser.add_argument("--epoch", type=int, default=60, help="passes over the digits")
    parser.add_argument("--batchsize", type=int, default=64)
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
    np.random.seed(args.seed)

    images = (load_digits().data / 16).astype(np.float32)
    print(f"Training on {len(images)} digits\n")

    generator = Generator()
    optimizers = {
        name: chainer.optimizers.Adam(alpha=1e-3, beta1=0.5).setup(model)
        for name, model in [("generator", generator), ("discriminator", Discriminator())]
    }
    iterator = iterators.SerialIterator(images, args.batchsize)
    updater = GANUpdater(iterator, optimizers, device=device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)

    columns = ["epoch", "generator/loss", "discriminator/loss", "elapsed_time"]
    trainer.extend(extensions.LogReport(trigger=(max(args.epoch // 10, 1), "epoch")))
    trainer.extend(extensions.PrintReport(columns))
    trainer.run()

    with chainer.using_config("train", False), chainer.no_backprop_mode():
        save_picture(args.out / "samples.png", generator(96), rows=8)
    chainer.serializers.save_npz(args.out / "generator.npz", generator)
    print(f"\nThe log, samples.png and generator.npz are in {args.out}")


if __name__ == "__main__":
    main()
