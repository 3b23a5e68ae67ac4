"""Folders of images, and the transforms that prepare them."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import dataset, datasets, transforms as T

IMAGE = np.random.default_rng(0).integers(0, 256, (3, 12, 20), np.uint8)
PHOTO = Image.fromarray(IMAGE.transpose(1, 2, 0))
GEOMETRIC = [
    T.Resize(6, "nearest"),
    T.CenterCrop((5, 8)),
    T.RandomCrop(12, 3),
    T.RandomResizedCrop((7, 9), interpolation="nearest"),
    T.RandomFlip(True, True),
]


def save(path, image=PHOTO, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_resizing_gives_pillows_values(interpolation):
    expected = np.array(PHOTO.resize((13, 8), Image.Resampling[interpolation.upper()]))
    for x in IMAGE, PHOTO:
        assert np.array_equal(T.Resize(8, interpolation)(x), expected.transpose(2, 0, 1))
    assert np.array_equal(T.Resize((8, 13), interpolation)(IMAGE[:1])[0], expected[..., 0])


def test_floats_keep_their_dtype_and_range():
    y = T.Resize(8)(IMAGE * -2.0)
    assert y.dtype == "d"
    np.testing.assert_allclose(y / -2, T.Resize(8)(IMAGE), atol=1.01)


def test_the_middle_and_the_normalized_values():
    assert np.array_equal(T.CenterCrop((4, 6))(IMAGE), IMAGE[:, 4:8, 7:13])
    for x in IMAGE, PHOTO, IMAGE.astype("d"):
        y, mask = T.Normalize([0, 0.5, 1], 0.5)(x, IMAGE[0])
        assert y.dtype == "f" and np.array_equal(mask, IMAGE[0])
        np.testing.assert_allclose(y, IMAGE / 127.5 - [[[0]], [[1]], [[2]]], atol=1e-6)


@pytest.mark.parametrize("transform", GEOMETRIC, ids=repr)
def test_the_parts_of_an_example_move_together_and_a_seed_repeats(transform):
    results = []
    for seed in 0, *range(12):
        np.random.seed(seed)
        found = transform({"x": IMAGE, "mask": IMAGE[1], "more": (PHOTO, 3, np.arange(2))})
        assert np.array_equal(found["x"][1], found["mask"])
        assert np.array_equal(found["x"], found["more"][0])
        assert found["more"][1] == 3 and found["more"][2].tolist() == [0, 1]
        assert not np.shares_memory(found["x"], IMAGE)
        results.append(found["x"].tobytes())
    assert results[0] == results[1]
    assert (len(set(results)) > 3) == repr(transform).startswith("Random")
    assert copy.copy(transform) == pickle.loads(pickle.dumps(transform)) == transform


def test_a_map_of_labels_is_never_blended_and_any_shape_can_be_cut():
    assert set(T.Resize(30, "bicubic")(IMAGE, IMAGE[0] // 128 * 9)[1].flat) == {0, 9}
    for shape in (1, 1), (1, 300), (300, 5):
        assert T.RandomResizedCrop(4)(np.ones((3, *shape), "u1")).tolist() == [[[1] * 4] * 4] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.Resize(4)(np.array(PHOTO)), r"pass image\.transpose\(2, 0, 1\)"),
        (lambda: T.Normalize(0, 1)(IMAGE[0]), r"\(channel, height, width\) .* got \(12, 20\)"),
        (lambda: T.RandomFlip()(IMAGE, np.ones((2, 4))), r"of one size, got .*\(2, 4\)"),
        (lambda: T.RandomFlip(0.3), "horizontal must be True or False"),
        (lambda: T.CenterCrop(15)(IMAGE), r"got \(12, 20\); put a Resize first"),
        (lambda: T.Normalize([1, 2], 1)(IMAGE), "a value for each channel"),
        (lambda: T.Normalize(0, 0), "above 0"),
        (lambda: T.Resize(0), "Resize: size must be"),
        (lambda: T.RandomResizedCrop(4, (1, 0.5)), "scale must be two rising"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_folder_gives_what_a_viewer_shows_in_one_set_of_channels():
    (exif := Image.Exif())[0x0112] = 6
    save("d/10/turned.PNG", PHOTO.transpose(Image.Transpose.ROTATE_90), exif=exif)
    save("d/9/a clear.png", Image.new("RGBA", (20, 12)))
    save("d/9/b grey.bmp", Image.fromarray(IMAGE[0]))
    save("d/9/c deep.png", Image.fromarray(IMAGE[0].astype("u2") * 257))
    save("d/.thumbnails/a.png")
    Path("d/9/Thumbs.db").touch()
    images = datasets.ImageFolderDataset("d")
    x, t = dataset.concat_examples(images[:])
    assert (images.classes, t.tolist(), x.dtype, t.dtype) == (["9", "10"], [0, 0, 1, 0], "f", "i")
    assert np.array_equal(x, [IMAGE * 0 + 255, IMAGE[[0] * 3], IMAGE, IMAGE[[0] * 3]])
    assert datasets.ImageFolderDataset("d", mode="L")[2][0].shape == (1, 12, 20)


def test_labels_follow_the_classes_that_are_given_and_doubts_are_named():
    save("d/dog/a.png")
    Path("d/New folder").mkdir()
    assert datasets.ImageFolderDataset("d", ["cat", "dog"])[0][1] == 1
    for root, classes, message in [
        ("d", None, "got none in 'New folder'"),
        ("d", ["cat"], "needs classes to name each of"),
        ("d/dog", None, "name the folder that it is in"),
    ]:
        with pytest.raises(ValueError, match=message):
            datasets.ImageFolderDataset(root, classes)
    Path("d/dog/a.png").write_text("no image")
    with pytest.raises(OSError, match=r"cannot read .*a\.png"):
        datasets.ImageFolderDataset("d", ["dog"])[0]


@pytest.mark.parametrize("shapes", [[(3, 8, 8), (1, 8, 8)], [(8, 9), (8, 8, 3)]])
def test_a_batch_of_grey_and_colour_images_says_so(shapes):
    with pytest.raises(ValueError, match="look like grey and colour images") as caught:
        dataset.concat_examples([(np.ones(shape), 0) for shape in shapes])
    assert "padding" not in str(caught.value)
    with pytest.raises(ValueError, match="pass padding="):
        dataset.concat_examples([np.ones((3, 8, 8)), np.ones((3, 8, 9))])
