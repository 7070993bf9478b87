"""All that jaxops uses of JAX beyond its documentation."""
