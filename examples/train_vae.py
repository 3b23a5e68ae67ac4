"""Trains a variational autoencoder on handwritten digits, and draws new ones.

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
from chainerlite import datasets, iterators, training
from chainerlite.training import extensions

VALIDATION_SIZE = 200
PIXELS, HIDDEN, LATENT = 64, 128, 8


class VAE(chainer.Chain):
    """Encodes an image as a normal distribution of codes, and decodes a draw from it."""

    def __init__(self, beta: float = 1.0) -> None:
        super().__init__()
        self.beta = beta
        with self.init_scope():
            self.encoder = chainer.Sequential(
                L.Linear(PIXELS, HIDDEN), F.relu, L.Linear(HIDDEN, 2 * LATENT)
            )
            self.decoder = chainer.Sequential(
                L.Linear(LATENT, HIDDEN), F.relu, L.Linear(HIDDEN, PIXELS)
            )

    def forward(self, x: np.ndarray) -> chainer.Variable:
        """Returns the loss for each image, which with ``beta=1`` is the negative ELBO."""
        mean, ln_var = F.split_axis(self.encoder(x), 2, axis=1)
        reconstruction = F.bernoulli_nll(x, self.decoder(F.gaussian(mean, ln_var))) / len(x)
        kl = F.gaussian_kl_divergence(mean, ln_var) / len(x)
        loss = reconstruction + self.beta * kl
        chainer.report({"loss": loss, "reconstruction": reconstruction, "kl": kl}, self)
        return loss

    def sample(self, count: int) -> chainer.Variable:
        """Returns the images of codes drawn from the prior."""
        codes = np.random.randn(count, LATENT).astype(np.float32)
        return F.sigmoid(self.decoder(self.device.send(codes)))


def save_picture(path: Path, images: chainer.Variable, rows: int) -> None:
    """Saves the images as a grid, dark on light."""
    tiles = F.pad(images.reshape(rows, -1, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)], "constant")
    grid = chainer.cuda.to_cpu(F.swapaxes(tiles, 1, 2).reshape(rows * 10, -1).array)
    imsave(path, grid.repeat(5, 0).repeat(5, 1), vmin=0, vmax=1, cmap="gray_r")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a VAE on handwritten digits.")
    parser.add_argument("--epoch", type=int, default=60, help="passes over the training set")
    parser.add_argument("--batchsize", type=int, default=64)
    parser.add_argument("--beta", type=float, default=0.5, help="weight of the KL divergence")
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
    validation, train = datasets.split_dataset_random(images, VALIDATION_SIZE, args.seed)
    print(f"Training on {len(train)} digits, validating on {len(validation)}\n")

    model = VAE(args.beta)
    optimizer = chainer.optimizers.Adam(alpha=3e-3).setup(model)
    iterator = iterators.SerialIterator(train, args.batchsize)
    updater = training.StandardUpdater(iterator, optimizer, device=device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)

    interval = max(args.epoch // 10, 1), "epoch"
    batches = iterators.SerialIterator(validation, VALIDATION_SIZE, repeat=False, shuffle=False)
    columns = ["main/reconstruction", "main/kl", "main/loss", "validation/main/loss"]
    trainer.extend(extensions.Evaluator(batches, model, device=device), trigger=interval)
    trainer.extend(extensions.LogReport(trigger=interval))
    trainer.extend(extensions.PrintReport(["epoch", *columns, "elapsed_time"]))
    trainer.run()

    with chainer.no_backprop_mode():
        save_picture(args.out / "samples.png", model.sample(96), rows=8)
    chainer.serializers.save_npz(args.out / "model.npz", model)
    print(f"\nThe log, samples.png and model.npz are in {args.out}")


if __name__ == "__main__":
    main()
