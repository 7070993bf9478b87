"""An audit for any JAX function. `python -m jaxops.testing` runs it over every op of jaxops."""

from jaxops.testing._audit import check_op

__all__ = ["check_op"]
