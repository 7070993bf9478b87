"""The C++ CPU kernels, in `src/`, and the code that loads and calls them. It imports no op."""
