"""Normalizations of examples, of weights and of batches."""

from tests.nnp.table.row import Row, uniform

X, CHANNELS = (2, 6, 3, 2), (1, 6, 1, 1)
BATCH = X, *[CHANNELS] * 3, uniform(0.5, 2, *CHANNELS)
RUNNING = {"axes": (1,), "decay_rate": 0.8, "eps": 0.01, "stored": (3, 4), "nonlinearity": "relu"}
POWER = {"eps": 0.01, "stored": (1,)}


def affine(kind, x, shape, **fields):
    return [
        Row(kind, x, shape, shape, eps=0.01, **fields),
        Row(kind, x, shape, eps=0.5, no_bias=True, **fields),
        Row(kind, x, shape, eps=0.01, no_scale=True, outputs=3, **fields),
    ]


ROWS = [
    *affine("LayerNormalization", X, (1, 6, 3, 2), batch_axis=(0,)),
    *affine("TensorNormalization", X, (1, 6, 1, 2), axes=(1, 3)),
    *affine("InstanceNormalization", X, (2, 1, 1, 2), channel_axis=-1, batch_axis=(0,)),
    *affine("GroupNormalization", X, CHANNELS, num_groups=3, channel_axis=1, batch_axis=(0,)),
    Row(
        "GroupNormalization",
        (2, 3, 4),
        num_groups=2,
        channel_axis=-1,
        batch_axis=(0, -2),
        no_scale=True,
        no_bias=True,
        eps=0.1,
    ),
    Row("LayerNormalization", X, batch_axis=(-2, 0), no_scale=True, no_bias=True, eps=0.1),
    Row("NormNormalization", X, p=2, axes=(1,), eps=0.5),
    Row("NormNormalization", X, p=1.5, axes=(0, 3)),
    Row("WeightStandardization", X, channel_axis=-3, eps=0.1),
    Row("WeightNormalization", X, (3,), dim=2, eps=0.1),
    Row("SpectralNorm", X, (6,), dim=1, itr=2, grads=[0], **POWER),
    Row("SpectralNorm", (4, 3), (3,), dim=1, itr=1, output_u=True, outputs=2, grads=[0], **POWER),
    Row("SpectralNorm", (4, 3), (4,), itr=3, test=True, grads=(), **POWER),
    Row("MeanSubtraction", X, X[1:], base_axis=1, stored=(1,), grads=[0]),
    Row(
        "MeanSubtraction",
        X,
        X[2:],
        [3],
        base_axis=-2,
        update_running_mean=True,
        stored=(1, 2),
        grads=(),
    ),
    Row("FusedBatchNormalization", *BATCH, grads=[0, 1, 2], **RUNNING),
    Row("FusedBatchNormalization", *BATCH, X, batch_stat=True, grads=[0, 1, 2, 5], **RUNNING),
    Row("FusedBatchNormalization", *BATCH, batch_stat=True, outputs=3, grads=[0, 1, 2], **RUNNING),
]
