"""The blocks of GoogLeNet, whose branches look at windows of several sizes."""

from __future__ import annotations

from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite.link._chain import Chain
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._convolution import Convolution2D


class Inception(Chain):
    """The block of GoogLeNet, with four branches side by side (Szegedy et al., 2015).

    It joins these along the channels, and applies a ReLU to the result::

        conv1(x)                    1 by 1
        conv3(relu(proj3(x)))       1 by 1, then 3 by 3
        conv5(relu(proj5(x)))       1 by 1, then 5 by 5
        projp(max_pooling_2d(x))    3 by 3 pooling, then 1 by 1

    The six names are its `Convolution2D` layers, which are padded so that images keep their size.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
        out1: The number of channels of the 1 by 1 branch.
        proj3: The number of channels that the 3 by 3 branch first reduces to.
        out3: The number of channels that it ends with.
        proj5: The number of channels that the 5 by 5 branch first reduces to.
        out5: The number of channels that it ends with.
        proj_pool: The number of channels of the pooling branch.
        conv_init: The initializer of all filters, by default `LeCunNormal`.
        bias_init: The initializer of all biases, by default 0.
    """

    def __init__(
        self,
        in_channels: int | None,
        out1: int,
        proj3: int,
        out3: int,
        proj5: int,
        out5: int,
        proj_pool: int,
        conv_init: Any = None,
        bias_init: Any = None,
    ) -> None:
        super().__init__()

        def layer(inputs: int | None, outputs: int, ksize: int = 1) -> Convolution2D:
            return Convolution2D(inputs, outputs, ksize, 1, ksize // 2, False, conv_init, bias_init)

        with self.init_scope():
            self.conv1 = layer(in_channels, out1)
            self.proj3, self.conv3 = layer(in_channels, proj3), layer(proj3, out3, 3)
            self.proj5, self.conv5 = layer(in_channels, proj5), layer(proj5, out5, 5)
            self.projp = layer(in_channels, proj_pool)

    def forward(self, x: Operand) -> Variable:
        """Returns the joined branches for images ``x`` (N, in_channels, H, W).

        The result is ``(N, out1 + out3 + out5 + proj_pool, H, W)``.
        """
        branches = [
            self.conv1(x),
            self.conv3(F.relu(self.proj3(x))),
            self.conv5(F.relu(self.proj5(x))),
            self.projp(F.max_pooling_2d(x, 3, 1, 1)),
        ]
        return F.relu(F.concat(branches))


class InceptionBN(Chain):
    """An `Inception` block with batch normalization (Ioffe and Szegedy, 2015).

    It joins these branches along the channels::

        conv1                       1 by 1
        proj3, conv3                1 by 1, then 3 by 3
        proj33, conv33a, conv33b    1 by 1, then 3 by 3 twice
        poolp                       3 by 3 pooling, then 1 by 1

    Each name is a `Convolution2D` with no bias. It is followed by a `BatchNormalization`, whose
    name has an ``n`` added, such as ``conv1n``, and by a ReLU.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
        out1: The number of channels of the 1 by 1 branch, or 0 to leave it out.
        proj3: The number of channels that the 3 by 3 branch first reduces to.
        out3: The number of channels that it ends with.
        proj33: The number of channels that the double branch first reduces to.
        out33: The number of channels of both its 3 by 3 layers.
        pooltype: "max" or "avg", for max or average pooling.
        proj_pool: The number of channels of the pooling branch. None leaves out ``poolp``, and
            passes on the pooled channels of the input.
        stride: The stride of each branch. Above 1 it needs ``out1=0``.
        conv_init: The initializer of all filters, by default `LeCunNormal`.
        dtype: The dtype of the normalizations, as in `BatchNormalization`.
    """

    def __init__(
        self,
        in_channels: int | None,
        out1: int,
        proj3: int,
        out3: int,
        proj33: int,
        out33: int,
        pooltype: str,
        proj_pool: int | None = None,
        stride: int = 1,
        conv_init: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if pooltype not in ("max", "avg"):
            raise NotImplementedError(f"InceptionBN: pooltype is 'max' or 'avg', got {pooltype!r}")
        if out1 and stride != 1:
            raise ValueError(f"InceptionBN: needs out1=0 for a stride of {stride}, got {out1}")
        self.out1, self.proj_pool, self.stride, self.pooltype = out1, proj_pool, stride, pooltype
        for name, inputs, outputs, ksize, step in [
            ("proj3", in_channels, proj3, 1, 1),
            ("conv3", proj3, out3, 3, stride),
            ("proj33", in_channels, proj33, 1, 1),
            ("conv33a", proj33, out33, 3, 1),
            ("conv33b", out33, out33, 3, stride),
            ("conv1", in_channels, out1, 1, 1),
            ("poolp", in_channels, proj_pool, 1, 1),
        ]:
            if outputs:
                layer = Convolution2D(inputs, outputs, ksize, step, ksize // 2, True, conv_init)
                self.add_link(name, layer)
                self.add_link(f"{name}n", BatchNormalization(outputs, dtype=dtype))

    def forward(self, x: Operand) -> Variable:
        """Returns the joined branches for images ``x`` (N, in_channels, H, W).

        The result has ``out1 + out3 + out33 + (proj_pool or in_channels)`` channels. Its height and
        width are ``H / stride`` and ``W / stride``, rounded up.
        """

        def through(h: Operand, *names: str) -> Variable:
            for name in names:
                h = F.relu(self[f"{name}n"](self[name](h)))
            return h

        if self.pooltype == "max":
            pooled = F.max_pooling_2d(x, 3, self.stride, 1, cover_all=False)
        else:
            pooled = F.average_pooling_2d(x, 3, self.stride, 1)
        branches = [through(x, "conv1")] if self.out1 else []
        branches += through(x, "proj3", "conv3"), through(x, "proj33", "conv33a", "conv33b")
        return F.concat([*branches, through(pooled, "poolp") if self.proj_pool else pooled])
