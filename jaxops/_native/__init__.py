"""The C++ kernels, in `src/`, and their loader. It knows no op."""
