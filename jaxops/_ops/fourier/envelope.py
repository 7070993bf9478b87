"""The envelope by which `istft` divides: the overlap-add of the squared window.

Where it vanishes, no frame saw the sample, and the signal cannot be recovered.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.errors import error, op_name
from jaxops._core.faults import raise_if_checking
from jaxops._core.sizes import Size
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import block_constant_folding
from jaxops._ops.fourier.framing import overlap_add

# An envelope below this share of the window's largest square counts as 0. Rounding leaves about
# 1e-15 at the ends of a float32 Blackman window.
_FLOOR = 1e-11
_GAP = (
    "the squares of window overlap to 0 at sample {} of the result, so the signal cannot be "
    "recovered there. Use center=True, a shorter hop_length or length, or a window without zeros."
)


def check_envelope(window: np.ndarray, hop: int, count: int, start: int, stop: int) -> None:
    """Refuse a concrete window if the envelope of `count` frames vanishes from start to stop."""
    with np.errstate(invalid="ignore"):
        squares = np.square(window / (abs(window).max() or 1))
    pieces = np.pad(squares, (0, -len(squares) % hop)).reshape(-1, hop)
    envelope = np.zeros((count + len(pieces) - 1, hop), squares.dtype)
    for i, piece in enumerate(pieces):
        envelope[i : i + count] += piece
    is_gap = abs(envelope.ravel()[start:stop]) < _FLOOR
    if is_gap.any():
        raise error(ValueError, _GAP.format(is_gap.argmax()))


def synthesis_weights(
    window: Array, hop: int, count: Size, start: Size, stop: Size
) -> tuple[Array, Array]:
    """What to multiply the frames by, and then samples start to stop of their overlap-add.

    If the envelope vanishes at any of those samples, all their factors are NaN.
    """
    window = block_constant_folding(window)
    # The result does not depend on this scale, which keeps the squares in range.
    peak = abs(lax.stop_gradient(window)).max()
    scale = cast(1 / jnp.where(peak == 0, 1, peak), window.dtype)
    unit = window * scale
    squares = replicate(unit * unit, shape=(count, window.size))
    envelope = lax.slice_in_dim(overlap_add(squares, hop), start, stop)
    is_gap = abs(lax.stop_gradient(envelope)) < _FLOOR
    is_faulty = raise_if_checking(is_gap.any(), f"{op_name()}: {_GAP}", is_gap.argmax())
    return unit, jnp.where(is_faulty, jnp.nan, scale) * lax.reciprocal(envelope)
