"""Writes handwritten digits as PNG files, for the examples that read a folder of images.

They come with scikit-learn, and are from "Optical Recognition of Handwritten Digits" by
E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.
"""

from pathlib import Path

from PIL import Image


def write_digit_images(out: Path, count: int = 600) -> Path:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for i, (image, label) in enumerate(zip(digits.images[:count], digits.target, strict=False)):
        (folder := out / "digits" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 255 / 16).astype("uint8")).save(folder / f"{i}.png")
    return out / "digits"
