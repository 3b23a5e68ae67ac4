from ._activations.fixed import (
    clipped_relu as clipped_relu,
    crelu as crelu,
    elu as elu,
    hard_sigmoid as hard_sigmoid,
    leaky_relu as leaky_relu,
    log_softmax as log_softmax,
    maxout as maxout,
    relu as relu,
    relu6 as relu6,
    selu as selu,
    sigmoid as sigmoid,
    softmax as softmax,
    softplus as softplus,
    tanh as tanh,
)
from ._activations.gated import gelu as gelu, silu as silu
from ._activations.parametric import prelu as prelu, swish as swish
from ._arrays.axes import (
    depth2space as depth2space,
    diagonal as diagonal,
    flip as flip,
    fliplr as fliplr,
    flipud as flipud,
    moveaxis as moveaxis,
    permutate as permutate,
    rollaxis as rollaxis,
    space2depth as space2depth,
)
from ._arrays.copying import copy as copy
from ._arrays.im2col import im2col as im2col
from ._arrays.joining import (
    broadcast as broadcast,
    concat as concat,
    dstack as dstack,
    expand_dims as expand_dims,
    flatten as flatten,
    hstack as hstack,
    identity as identity,
    scatter_add as scatter_add,
    select_item as select_item,
    split_axis as split_axis,
    squeeze as squeeze,
    stack as stack,
    swapaxes as swapaxes,
    vstack as vstack,
    where as where,
)
from ._arrays.padding import pad as pad
from ._arrays.resampling import (
    linear_interpolate as linear_interpolate,
    resize_images as resize_images,
    spatial_transformer_grid as spatial_transformer_grid,
    spatial_transformer_sampler as spatial_transformer_sampler,
)
from ._arrays.striding import as_strided as as_strided, shift as shift
from ._arrays.tiling import repeat as repeat, tile as tile
from ._checkpointing import forget as forget
from ._connections.attention import scaled_dot_product_attention as scaled_dot_product_attention
from ._connections.bilinear import bilinear as bilinear
from ._connections.convolution import (
    convolution_1d as convolution_1d,
    convolution_2d as convolution_2d,
    convolution_3d as convolution_3d,
    convolution_nd as convolution_nd,
    deconvolution_1d as deconvolution_1d,
    deconvolution_2d as deconvolution_2d,
    deconvolution_3d as deconvolution_3d,
    deconvolution_nd as deconvolution_nd,
    depthwise_convolution_2d as depthwise_convolution_2d,
    dilated_convolution_2d as dilated_convolution_2d,
)
from ._connections.embedding import embed_id as embed_id
from ._connections.linear import linear as linear
from ._connections.local import (
    deformable_convolution_2d_sampler as deformable_convolution_2d_sampler,
    local_convolution_2d as local_convolution_2d,
)
from ._evaluation import (
    accuracy as accuracy,
    binary_accuracy as binary_accuracy,
    classification_summary as classification_summary,
    f1_score as f1_score,
    precision as precision,
    r2_score as r2_score,
    recall as recall,
)
from ._losses.common import (
    absolute_error as absolute_error,
    huber_loss as huber_loss,
    mean_absolute_error as mean_absolute_error,
    mean_squared_error as mean_squared_error,
    sigmoid_cross_entropy as sigmoid_cross_entropy,
    softmax_cross_entropy as softmax_cross_entropy,
    squared_error as squared_error,
)
from ._losses.crf import argmax_crf1d as argmax_crf1d, crf1d as crf1d
from ._losses.ctc import (
    connectionist_temporal_classification as connectionist_temporal_classification,
)
from ._losses.features import (
    cross_covariance as cross_covariance,
    decov as decov,
    discriminative_margin_based_clustering_loss as discriminative_margin_based_clustering_loss,
)
from ._losses.likelihood import (
    bernoulli_nll as bernoulli_nll,
    gaussian_kl_divergence as gaussian_kl_divergence,
    gaussian_nll as gaussian_nll,
)
from ._losses.margin import contrastive as contrastive, hinge as hinge, triplet as triplet
from ._losses.negative_sampling import (
    black_out as black_out,
    negative_sampling as negative_sampling,
)
from ._mathematics.contraction import einsum as einsum, tensordot as tensordot
from ._mathematics.cumulative import cumprod as cumprod, cumsum as cumsum, prod as prod
from ._mathematics.elementwise import (
    absolute as absolute,
    add as add,
    ceil as ceil,
    clip as clip,
    cos as cos,
    erf as erf,
    exp as exp,
    expm1 as expm1,
    fix as fix,
    floor as floor,
    fmod as fmod,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    maximum as maximum,
    minimum as minimum,
    rsqrt as rsqrt,
    sign as sign,
    sin as sin,
    sqrt as sqrt,
    square as square,
    squared_difference as squared_difference,
)
from ._mathematics.fourier import fft as fft, ifft as ifft
from ._mathematics.matrices import (
    batch_det as batch_det,
    batch_inv as batch_inv,
    batch_l2_norm_squared as batch_l2_norm_squared,
    batch_matmul as batch_matmul,
    cholesky as cholesky,
    det as det,
    inv as inv,
)
from ._mathematics.reduction import (
    argmax as argmax,
    argmin as argmin,
    logsumexp as logsumexp,
    max as max,
    min as min,
)
from ._mathematics.scale_and_bias import bias as bias, scale as scale
from ._mathematics.sparse import sparse_matmul as sparse_matmul
from ._mathematics.special import (
    digamma as digamma,
    erfc as erfc,
    erfcinv as erfcinv,
    erfcx as erfcx,
    erfinv as erfinv,
    lgamma as lgamma,
    log_ndtr as log_ndtr,
    ndtr as ndtr,
    ndtri as ndtri,
    polygamma as polygamma,
    zeta as zeta,
)
from ._mathematics.trigonometry import (
    arccos as arccos,
    arcsin as arcsin,
    arctan as arctan,
    arctan2 as arctan2,
    arctanh as arctanh,
    cosh as cosh,
    sinh as sinh,
    tan as tan,
)
from ._noise import (
    dropout as dropout,
    gaussian as gaussian,
    gumbel_softmax as gumbel_softmax,
    rrelu as rrelu,
    simplified_dropconnect as simplified_dropconnect,
    zoneout as zoneout,
)
from ._normalizations.batch import (
    batch_normalization as batch_normalization,
    fixed_batch_normalization as fixed_batch_normalization,
)
from ._normalizations.per_example import (
    group_normalization as group_normalization,
    layer_normalization as layer_normalization,
    local_response_normalization as local_response_normalization,
    normalize as normalize,
    rms_normalization as rms_normalization,
)
from ._normalizations.variants import (
    batch_renormalization as batch_renormalization,
    decorrelated_batch_normalization as decorrelated_batch_normalization,
    fixed_batch_renormalization as fixed_batch_renormalization,
    fixed_decorrelated_batch_normalization as fixed_decorrelated_batch_normalization,
)
from ._poolings.regions import (
    roi_average_align_2d as roi_average_align_2d,
    roi_average_pooling_2d as roi_average_pooling_2d,
    roi_max_align_2d as roi_max_align_2d,
    roi_max_pooling_2d as roi_max_pooling_2d,
    roi_pooling_2d as roi_pooling_2d,
)
from ._poolings.unpooling import (
    unpooling_1d as unpooling_1d,
    unpooling_2d as unpooling_2d,
    unpooling_3d as unpooling_3d,
    unpooling_nd as unpooling_nd,
    upsampling_2d as upsampling_2d,
)
from ._poolings.windows import (
    average_pooling_1d as average_pooling_1d,
    average_pooling_2d as average_pooling_2d,
    average_pooling_3d as average_pooling_3d,
    average_pooling_nd as average_pooling_nd,
    max_pooling_1d as max_pooling_1d,
    max_pooling_2d as max_pooling_2d,
    max_pooling_3d as max_pooling_3d,
    max_pooling_nd as max_pooling_nd,
    spatial_pyramid_pooling_2d as spatial_pyramid_pooling_2d,
)
from ._primitives import (
    PackedSequence as PackedSequence,
    average as average,
    broadcast_to as broadcast_to,
    cast as cast,
    get_item as get_item,
    matmul as matmul,
    mean as mean,
    reshape as reshape,
    separate as separate,
    sum as sum,
    sum_to as sum_to,
    transpose as transpose,
)
from ._recurrent.lstm import lstm as lstm
from ._recurrent.n_step import (
    n_step_bigru as n_step_bigru,
    n_step_bilstm as n_step_bilstm,
    n_step_birnn as n_step_birnn,
    n_step_gru as n_step_gru,
    n_step_lstm as n_step_lstm,
    n_step_rnn as n_step_rnn,
)
from ._recurrent.sequence import (
    pack_padded_sequence as pack_padded_sequence,
    pack_sequence as pack_sequence,
    pad_packed_sequence as pad_packed_sequence,
    pad_sequence as pad_sequence,
    transpose_sequence as transpose_sequence,
)
from ._recurrent.trees import slstm as slstm, tree_lstm as tree_lstm
