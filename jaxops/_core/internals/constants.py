"""How JAX hands the arrays that a function closes over to XLA."""

import jax


def embeds_constants() -> bool:
    """Whether as constants, which XLA can fold. Later versions pass them as hidden arguments."""
    return not getattr(jax.config, "jax_use_simplified_jaxpr_constants", True)
