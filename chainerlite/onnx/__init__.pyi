from ._builder import Builder as Builder, Tensor as Tensor
from ._export import export as export
from ._registry import converter as converter
