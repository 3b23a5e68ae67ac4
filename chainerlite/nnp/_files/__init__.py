"""nnabla's formats: from the bytes of a source to a message and arrays, and back."""
