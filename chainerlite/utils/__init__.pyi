from . import (
    argument as argument,
    conv as conv,
    conv_nd as conv_nd,
    rnn as rnn,
    type_check as type_check,
)
from ._arrays import (
    collections_abc as collections_abc,
    force_array as force_array,
    size_of_shape as size_of_shape,
)
from ._walker_alias import WalkerAlias as WalkerAlias
from .conv import get_conv_outsize as get_conv_outsize, get_deconv_outsize as get_deconv_outsize
