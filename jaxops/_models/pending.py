"""Values whose ops are put off, so that the next op can be fused with them."""

import abc
from typing import Any


class Pending(abc.ABC):
    """The result of ops that have not run yet.

    A frame holds one only if a single op of the same block reads it, so its ops run only once.
    """

    @abc.abstractmethod
    def result(self) -> Any:
        """Run the ops."""


def finished(x: Any) -> Any:
    """Any value, with its ops run."""
    return x.result() if isinstance(x, Pending) else x
