"""Values whose ops are put off, so that the next op can be fused with them."""

import abc
from typing import Any


class Pending(abc.ABC):
    """A frame holds one only if a single op of the same block reads it, so it runs only once."""

    @abc.abstractmethod
    def result(self) -> Any:
        """Run the ops."""


def finished(x: Any) -> Any:
    """Any value, with its ops run."""
    return x.result() if isinstance(x, Pending) else x
