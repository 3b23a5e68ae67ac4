from . import caffe as caffe
from ._activation import Maxout as Maxout, PReLU as PReLU, Swish as Swish
from ._attention import MultiHeadAttention as MultiHeadAttention
from ._batch_normalization import BatchNormalization as BatchNormalization
from ._batch_variants import (
    BatchRenormalization as BatchRenormalization,
    DecorrelatedBatchNormalization as DecorrelatedBatchNormalization,
)
from ._bilinear import Bilinear as Bilinear
from ._classifier import Classifier as Classifier
from ._convolution import (
    Convolution2D as Convolution2D,
    Deconvolution2D as Deconvolution2D,
    DilatedConvolution2D as DilatedConvolution2D,
)
from ._convolution_nd import (
    Convolution1D as Convolution1D,
    Convolution3D as Convolution3D,
    ConvolutionND as ConvolutionND,
    Deconvolution1D as Deconvolution1D,
    Deconvolution3D as Deconvolution3D,
    DeconvolutionND as DeconvolutionND,
)
from ._crf import CRF1d as CRF1d
from ._depthwise import DepthwiseConvolution2D as DepthwiseConvolution2D
from ._embed_id import EmbedID as EmbedID
from ._group_normalization import GroupNormalization as GroupNormalization
from ._hierarchical_softmax import BinaryHierarchicalSoftmax as BinaryHierarchicalSoftmax
from ._highway import Highway as Highway
from ._inception import Inception as Inception, InceptionBN as InceptionBN
from ._layer_normalization import (
    LayerNormalization as LayerNormalization,
    RMSNormalization as RMSNormalization,
)
from ._linear import Linear as Linear, SimplifiedDropconnect as SimplifiedDropconnect
from ._local_convolution import (
    DeformableConvolution2D as DeformableConvolution2D,
    LocalConvolution2D as LocalConvolution2D,
)
from ._mlp_convolution import MLPConvolution2D as MLPConvolution2D
from ._n_step import (
    NStepBiGRU as NStepBiGRU,
    NStepBiLSTM as NStepBiLSTM,
    NStepBiRNNReLU as NStepBiRNNReLU,
    NStepBiRNNTanh as NStepBiRNNTanh,
    NStepGRU as NStepGRU,
    NStepLSTM as NStepLSTM,
    NStepRNNReLU as NStepRNNReLU,
    NStepRNNTanh as NStepRNNTanh,
)
from ._negative_sampling import BlackOut as BlackOut, NegativeSampling as NegativeSampling
from ._other_cells import (
    StatefulMGU as StatefulMGU,
    StatefulPeepholeLSTM as StatefulPeepholeLSTM,
    StatefulZoneoutLSTM as StatefulZoneoutLSTM,
    StatelessMGU as StatelessMGU,
)
from ._parameter import Parameter as Parameter
from ._scaling import Bias as Bias, Scale as Scale
from ._stepping import (
    GRU as GRU,
    LSTM as LSTM,
    StatefulGRU as StatefulGRU,
    StatelessGRU as StatelessGRU,
    StatelessLSTM as StatelessLSTM,
)
from ._tree_lstm import ChildSumTreeLSTM as ChildSumTreeLSTM, NaryTreeLSTM as NaryTreeLSTM
from ._vision.googlenet import GoogLeNet as GoogLeNet
from ._vision.resnet import (
    ResNet50Layers as ResNet50Layers,
    ResNet101Layers as ResNet101Layers,
    ResNet152Layers as ResNet152Layers,
)
from ._vision.timm_resnet import ResNet18 as ResNet18, ResNet34 as ResNet34, ResNet50 as ResNet50
from ._vision.vgg import VGG16Layers as VGG16Layers, VGG19Layers as VGG19Layers
