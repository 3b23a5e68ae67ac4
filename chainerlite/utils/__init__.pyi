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
    force_type as force_type,
    size_of_shape as size_of_shape,
    sum_to as sum_to,
)
from ._coo import CooMatrix as CooMatrix, get_order as get_order, to_coo as to_coo
from ._for_libraries import (
    experimental as experimental,
    nondeterministic as nondeterministic,
    tempdir as tempdir,
)
from ._walker_alias import WalkerAlias as WalkerAlias
from .conv import get_conv_outsize as get_conv_outsize, get_deconv_outsize as get_deconv_outsize
