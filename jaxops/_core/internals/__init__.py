"""Every use that jaxops makes of JAX's undocumented internals."""
