"""The XLA implementations of the steps of convolution and pooling."""
