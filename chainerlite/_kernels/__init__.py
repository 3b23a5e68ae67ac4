"""Arrays in, arrays out. Each kernel has a portable version, and a few have one in C as well.

Images are (batch, channel, *space) to every caller, but the results are channels-last in
memory, which is the order that vector instructions want. NumPy's elementwise operations keep
that order, so a network converts only its input.
"""

import os

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels import threads as threads  # which chooses their number

# glibc gives freed memory back to the system once it exceeds twice the largest mapped block
# freed so far (mallopt(3), M_MMAP_THRESHOLD). Each training step would then fault all its
# activations in again. Freeing one untouched block, just under the 32 MiB at which that
# adjustment stops, lets the steps reuse their memory.
np.empty(31 << 20, np.uint8)
# That covers steps of up to 62 MiB. A fifth of the time of a larger one went to page faults.
_tuned = "MALLOC_TRIM_THRESHOLD_" in os.environ or "malloc" in os.getenv("GLIBC_TUNABLES", "")
if native.library and not _tuned:
    native.library.keep_freed_memory(512 << 20)
