"""What ``import nnabla`` gives: its Python API for predicting, over the converters of nnp."""
