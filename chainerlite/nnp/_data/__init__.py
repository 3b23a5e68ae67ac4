"""The datasets that a file names, and the batches that they give."""
