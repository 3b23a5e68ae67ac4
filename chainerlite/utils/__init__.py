"""Helpers that work on arrays and sizes."""

from chainerlite.utils import conv, rnn, type_check
from chainerlite.utils._arrays import force_array
from chainerlite.utils.conv import get_conv_outsize, get_deconv_outsize

__all__ = ["conv", "force_array", "get_conv_outsize", "get_deconv_outsize", "rnn", "type_check"]
