from ._forever import ForeverDataIterator as ForeverDataIterator
from ._prefetching import (
    MultiprocessIterator as MultiprocessIterator,
    MultithreadIterator as MultithreadIterator,
)
from ._serial import (
    OrderSampler as OrderSampler,
    SerialIterator as SerialIterator,
    ShuffleOrderSampler as ShuffleOrderSampler,
)
