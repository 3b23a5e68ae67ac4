"""Trains a bidirectional LSTM to tell what kind of character a Unicode name describes.

It reads a name such as "GREEK SMALL LETTER PI" one letter at a time, and answers letter, mark,
number, punctuation or symbol. The names and their categories come with Python, and are from the
Unicode Character Database of the Unicode Consortium.
"""

import argparse
import string
import sys
import unicodedata
from pathlib import Path

import numpy as np

import chainerlite as chainer
import chainerlite.functions as F
import chainerlite.links as L
from chainerlite import datasets, iterators, training
from chainerlite.training import extensions

ALPHABET = string.ascii_uppercase + string.digits + " -"
CATEGORIES = "LMNPS"
VALIDATION_SIZE, VALIDATION_BATCH = 2000, 250

Example = tuple[np.ndarray, int]


def load_names() -> list[Example]:
    """Returns the letters and the category of each name, but for those made by a formula."""
    examples = []
    for character in map(chr, range(sys.maxunicode + 1)):
        name, category = unicodedata.name(character, ""), unicodedata.category(character)[0]
        numbered = name.endswith(f"-{ord(character):04X}") or name.startswith("HANGUL SYLLABLE")
        if name and not numbered and category in CATEGORIES:
            letters = np.array([ALPHABET.index(letter) for letter in name], np.int32)
            examples.append((letters, CATEGORIES.index(category)))
    return examples


@chainer.dataset.converter()
def convert(batch: list[Example], device: chainer.backend.Device) -> tuple:
    """Sends the names as one padded array. Their lengths stay on the host."""
    letters, categories = chainer.dataset.concat_examples(batch, device, padding=0)
    return letters, [len(name) for name, _ in batch], categories


class NameReader(chainer.Chain):
    def __init__(self, units: int = 48) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(len(ALPHABET), 16)
            self.lstm = L.NStepBiLSTM(1, 16, units, dropout=0.0)
            self.scores = L.Linear(2 * units, len(CATEGORIES))

    def forward(self, letters: np.ndarray, lengths: list[int]) -> chainer.Variable:
        packed = F.pack_padded_sequence(letters, lengths, batch_first=True, enforce_sorted=False)
        last, _, _ = self.lstm(None, None, packed._replace(data=self.embed(packed.data)))
        return self.scores(F.concat(last, axis=1))  # what each direction made of the whole name


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains an LSTM on Unicode's character names.")
    parser.add_argument("--epoch", type=int, default=3, help="passes over the training set")
    parser.add_argument("--size", type=int, default=12_000, help="most names to train on")
    parser.add_argument("--batchsize", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="-1", help="-1 for the CPU, 0 for the first GPU")
    parser.add_argument("--out", type=Path, default="result/names", help="folder for the results")
    args = parser.parse_args()
    if min(args.epoch, args.size, args.batchsize) < 1:
        parser.error("--epoch, --size and --batchsize must be 1 or more")
    try:
        device = chainer.get_device(args.device)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    chainer.print_runtime_info()
    np.random.seed(args.seed)

    validation, rest = datasets.split_dataset_random(load_names(), VALIDATION_SIZE, args.seed)
    train = rest[: args.size]
    print(f"Training on {len(train)} names, validating on {len(validation)}\n")

    model = L.Classifier(NameReader())
    optimizer = chainer.optimizers.Adam(0.01).setup(model)
    batches = iterators.SerialIterator(train, args.batchsize)
    updater = training.StandardUpdater(batches, optimizer, convert, device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)

    held_out = iterators.SerialIterator(validation, VALIDATION_BATCH, repeat=False, shuffle=False)
    columns = ["epoch", "main/loss", "main/accuracy", "validation/main/accuracy", "elapsed_time"]
    log = extensions.LogReport()
    trainer.extend(extensions.Evaluator(held_out, model, convert, device))
    trainer.extend(log)
    trainer.extend(extensions.PrintReport(columns))
    trainer.run()

    chainer.serializers.save_npz(args.out / "model.npz", model)
    majority = np.bincount([category for _, category in validation]).max() / len(validation)
    print(f"\nValidation accuracy: {log.log[-1]['validation/main/accuracy']:.1%}")
    print(f"Always answering the commonest category: {majority:.1%}")
    print(f"The log and model.npz are in {args.out}")


if __name__ == "__main__":
    main()
