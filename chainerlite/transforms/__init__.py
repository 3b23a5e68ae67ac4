"""Transforms, which prepare and augment examples as a `TransformDataset` reads them.

A transform is a function that knows its settings, so it can be printed, compared, copied and
pickled. ``a + b`` applies ``a`` and then ``b``.

.. rubric:: What the transforms of images take

`Resize`, `CenterCrop`, `RandomCrop`, `RandomResizedCrop`, `RandomFlip` and `Normalize` take one
image, and give a NumPy array ``(C, H, W)``. The image is such an array, or a PIL image, which
becomes RGB from 0 to 255.

They also take a whole example: a tuple, a list or a dictionary whose images have one size. All of
those get the same random draw, from ``numpy.random``. An array ``(H, W)`` in the example is a map
of labels, which moves with the image and is never blended or normalized. Anything else, such as a
label, passes through. Boxes and points are not moved.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
