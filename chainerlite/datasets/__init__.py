"""Datasets of arrays, images, text and pickles, ways to split them, and the standard datasets.

A dataset is anything with a length whose items are examples, so a list or an array will do wherever
one is asked for.

.. rubric:: The files of the standard datasets

`get_mnist` and the other getters each have a folder in ``pfnet/chainer/`` under `get_dataset_root`,
and their descriptions name the files. A call takes the first of these that it finds:

- The cache, which has Chainer's format, so that either library reads the other's.
- The published files, which you can put in the folder yourself. One that has the checksum of
  another, such as Fashion-MNIST's in MNIST's folder, is an error. One with an unknown checksum, as
  after compressing it anew, is used with a warning.
- A download, which is checked against a known MD5 and leaves nothing behind if it is interrupted. A
  server that is silent for a minute is given up for the next. If they all fail, the error lists the
  files to fetch and their folder.

Nothing is unpickled on the way. Downloading has been tested against a local server only. The
addresses and checksums are those that other projects publish, and have not been tried on the real
files.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
