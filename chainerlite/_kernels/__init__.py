"""Arrays in, arrays out. Each kernel has a portable version, and a few have one in C as well.

Images are (batch, channel, *space) to every caller, but the results are channels-last in
memory, which is the order that vector instructions want. NumPy's elementwise operations keep
that order, so a network converts only its input.
"""
