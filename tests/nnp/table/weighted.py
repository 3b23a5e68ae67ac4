"""The functions with weights, each with them as inputs and as a link's parameters."""

from tests.nnp.table.row import Row, integers, uniform

PLANE = {"base_axis": 1, "pad": (1, 0), "stride": (2, 1), "dilation": (1, 2), "group": 2}
LINE = {"base_axis": 2, "pad": (2,), "stride": (3,), "dilation": (1,), "group": 1}
SPACE = {"base_axis": 0, "pad": (0, 1, 0), "stride": (1, 2, 1), "dilation": (1, 1, 1), "group": 1}
NORM = {"decay_rate": 0.8, "eps": 0.01}


def both_ways(kind, *inputs, **settings):
    stored = tuple(range(1, len(inputs)))
    return [Row(kind, *inputs, **settings), Row(kind, *inputs, stored=stored, **settings)]


def normalization(x, shape, count=2, **settings):
    inputs = x, *[shape] * (count + 1), uniform(0.5, 2, *shape)
    grads, everything = range(count + 1), tuple(range(1, count + 3))
    return [
        Row("BatchNormalization", *inputs, stored=stored, grads=grads, **NORM, **settings)
        for stored in (everything, everything[-2:])
    ]


ROWS = [
    *both_ways("Affine", (2, 3, 4), (12, 2, 3), (2, 3), base_axis=1),
    *both_ways("Affine", (2, 3, 4), (4, 5), base_axis=-1),
    *both_ways("Affine", (3, 2), (6, 1), (1,)),
    *both_ways("Convolution", (2, 4, 5, 6), (6, 2, 3, 2), (6,), **PLANE),
    *both_ways("Convolution", (2, 3, 2, 7), (3, 2, 4), **LINE),
    *both_ways("Convolution", (2, 3, 4, 3), (3, 2, 2, 2, 1), (3,), **SPACE),
    *both_ways("Deconvolution", (2, 4, 3, 4), (4, 3, 3, 2), (6,), output_padding=(1, 0), **PLANE),
    *both_ways("Deconvolution", (2, 3, 2, 4), (2, 3, 4), output_padding=(0,), **LINE),
    *both_ways("Embed", integers(0, 5, 2, 3), (5, 2, 3), grads=[1]),
    *both_ways("Embed", integers(0, 5, 4), (5, 3), grads=[1]),
    *normalization((4, 3, 2), (1, 3, 1), axes=(1,), batch_stat=True),
    *normalization((4, 2, 3), (1, 1, 3), axes=(2,), batch_stat=True),
    *normalization((4, 3), (1, 3), axes=(1,)),
    *normalization((4, 3, 2), (1, 3, 1), 1, axes=(1,), batch_stat=True, no_bias=True),
    *normalization((4, 3, 2), (1, 3, 1), 0, axes=(1,), no_bias=True, no_scale=True),
    *normalization((4, 3, 2), (1, 3, 1), axes=(-2,), batch_stat=True, outputs=3),
    Row("BatchNormalization", (4, 3), *[(1, 3)] * 3, uniform(0.5, 2, 1, 3), axes=(1,), **NORM),
]
