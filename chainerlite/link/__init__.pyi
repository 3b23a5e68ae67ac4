from ._chain import Chain as Chain, ChainList as ChainList
from ._hook import LinkHook as LinkHook
from ._link import Link as Link
from ._numbering import Row as Row
from ._sequential import Sequential as Sequential
