"""The kernels in CUDA, by family.

No thread waits for another, or adds into another's result. A reduction is one launch for partial
sums, with enough threads to fill the device, and one that puts them together. So a result has the
same bits every time, and the host can run the same source.
"""
