"""Convolution and pooling, in the form that is fastest on each backend."""
