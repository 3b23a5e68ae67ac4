from chainerlite.links._activation import Maxout, PReLU, Swish
from chainerlite.links._highway import Highway
from chainerlite.links._parameter import Parameter
from chainerlite.links._scaling import Bias, Scale

__all__ = ["Bias", "Highway", "Maxout", "PReLU", "Parameter", "Scale", "Swish"]
