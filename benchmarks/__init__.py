"""Times jaxops beside plain JAX, Paddle, PyTorch and PyG. Run `python -m benchmarks`."""
