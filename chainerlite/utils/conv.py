"""The sizes of convolutions' outputs."""

from chainerlite._kernels.windows import get_conv_outsize

__all__ = ["get_conv_outsize", "get_deconv_outsize"]


def get_deconv_outsize(
    size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1
) -> int:
    """Returns the shortest length for which `get_conv_outsize` gives ``size``.

    >>> get_deconv_outsize(4, 3, 2, 1), get_deconv_outsize(4, 3, 2, 1, cover_all=True)
    (7, 6)
    """
    covered = (size - 1) * s + (k - 1) * d + 1 - 2 * p
    return covered - (s - 1) if cover_all else covered
