"""Image classifiers that load the weights which Chainer converted from Caffe."""
