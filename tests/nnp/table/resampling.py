"""Resizing and warping."""

import itertools

from tests.nnp.table.row import Row, integers, uniform

X = (2, 2, 4, 5)
RULES = {}, {"align_corners": True}, {"half_pixel": True}, {"half_pixel_for_nn": True}
ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
TRANSFORMS = (
    "half_pixel",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
)
CROP = {"roi": (0, 0, -0.2, 0.3, 1, 1, 0.9, 1.2), "extrapolation_value": 3}


def resize(mode, transform, nearest_mode="floor", **fields):
    fields |= {"coordinate_transformation_mode": transform, "nearest_mode": nearest_mode}
    return Row("ONNXResize", X, mode=mode, grads=(), **fields)


def halves(random):
    """Returns places in X, without align_corners, that tie between two pixels."""
    return random.randint(-6, 7, (2, 3, 4, 2)) / (2.5, 2)


ROWS = [
    *(
        Row("Interpolate", X, output_size=(7, 3), mode=mode, **rule)
        for mode, rule in itertools.product(["linear", "nearest"], RULES)
    ),
    Row("Interpolate", (26,), output_size=(22,), mode="nearest"),
    Row("Interpolate", X, output_size=(3, 1, 8), mode="linear", half_pixel=True),
    *(resize("linear", transform, sizes=(2, 2, 1, 8)) for transform in TRANSFORMS),
    *(resize("nearest", "asymmetric", each, scales=(1, 1, 2, 0.7)) for each in ROUNDINGS),
    resize("cubic", "half_pixel", scales=(1, 1.5, 2.3, 0.8), cubic_coeff_a=-0.75),
    resize("cubic", "half_pixel", sizes=(2, 2, 7, 9), cubic_coeff_a=-0.5, exclude_outside=1),
    resize("linear", "tf_crop_and_resize", sizes=(2, 2, 6, 4), **CROP),
    resize("nearest", "tf_crop_and_resize", sizes=(2, 2, 1, 5), **CROP),
    Row("AffineGrid", (2, 2, 3), size=(3, 4)),
    Row("AffineGrid", (2, 3, 4), size=(2, 3, 2), align_corners=True),
    *(
        Row(
            "WarpByGrid",
            X,
            uniform(-4, 4, 2, 3, 4, 2),
            mode="linear",
            padding_mode=edges,
            align_corners=corners,
        )
        for edges, corners in itertools.product(["repeat", "reflect"], [False, True])
    ),
    Row("WarpByGrid", X, (2, 3, 4, 2), mode="linear", padding_mode="zero", align_corners=True),
    Row("WarpByGrid", (2, 2, 3, 2, 4), (2, 2, 3, 2, 3), mode="linear", padding_mode="zero"),
    *(
        Row("WarpByGrid", X, halves, mode="nearest", padding_mode=edges, grads=[0])
        for edges in ["zero", "repeat", "reflect"]
    ),
    Row("WarpByFlow", X, uniform(-3, 3, *X)),
    Row("WarpByFlow", X, integers(-2, 3, *X)),
    Row(
        "ImageAugmentation",
        X,
        shape=(2, 12, 10),
        pad=(1, 0),
        min_scale=2,
        max_scale=2,
        aspect_ratio=1,
        contrast=1,
        contrast_center=0.5,
        seed=3,
    ),
]
