"""Reading and checking the weights of a recurrent layer's `state_dict`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from jax import Array

from jaxops._core.arguments import ArrayLike, as_real_array, describe
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.errors import error
from jaxops._core.sizes import Size
from jaxops._ops.recurrent.cells import Cell

_PART = "(?P<part>weight_ih|weight_hh|bias_ih|bias_hh|weight_ho)"
_BY_CELL = re.compile(rf"(?P<layer>0|[1-9]\d*)\.cell(?:_fw|(?P<reverse>_bw))?\.{_PART}")
_FLAT = re.compile(rf"{_PART}_l(?P<layer>0|[1-9]\d*)(?P<reverse>_reverse)?")

WHY_REAL = "its activations are for real numbers"

# A layer's number, whether it is the reverse direction, and a field of `Weights`.
_Place = tuple[int, bool, str]


class Weights(NamedTuple):
    """The weights of one direction of one layer, in Paddle's shapes."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array | None = None
    bias_hh: Array | None = None
    weight_ho: Array | None = None


def as_layers(weights: Mapping[str, ArrayLike], cell: Cell, features: Size) -> list[list[Weights]]:
    """The weights of each direction of each layer, for inputs with so many `features`."""
    names = _names(weights)
    directions = (False, True) if any(reverse for _, reverse, _ in names) else (False,)
    arrays = {place: as_real_array(weights[name], name, WHY_REAL) for place, name in names.items()}

    def require(place: _Place) -> None:
        if place not in names:
            layer, reverse, part = place
            where = f"the reverse direction of layer {layer}" if reverse else f"layer {layer}"
            raise error(ValueError, f"weights has no {part} for {where}.")

    first = (0, False, "weight_hh")
    require(first)
    assert_rank(arrays[first], names[first], 2)
    rows, width = arrays[first].shape
    projections = [name for place, name in names.items() if place[2] == "weight_ho"]
    if projections and cell.states == 1:
        raise error(ValueError, f"weights holds {projections[0]}, but only an LSTM projects.")
    hidden = rows // cell.gates if projections else width
    if rows != cell.gates * hidden:
        raise error(
            ValueError,
            f"{names[first]} must have shape ({cell.gates} * hidden, "
            f"{'proj_size' if projections else 'hidden'}), with a block of rows for each gate, got "
            f"{(rows, width)}. Is it transposed, or from another kind of layer?",
        )
    layers: list[list[Weights]] = []
    for layer in range(max(names)[0] + 1):
        shapes = {
            "weight_hh": (rows, width),
            "weight_ih": (rows, features),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
        } | ({"weight_ho": (hidden, width)} if projections else {})
        reason = f"for {cell.gates} x {hidden} hidden units and {features} input features"
        layers.append([])
        for reverse in directions:
            found = {}
            for part, shape in shapes.items():
                place = (layer, reverse, part)
                if part.startswith("weight"):
                    require(place)
                if place in names:
                    assert_shape(arrays[place], names[place], shape, reason)
                    found[part] = arrays[place]
            layers[-1].append(Weights(**found))
        features = len(directions) * width
    return layers


def _names(weights: Any) -> dict[_Place, str]:
    """The name under which `weights` holds each array.

    Paddle's `state_dict` has each array under two names. Those by cell take precedence, since it
    attaches the flat ones to the wrong arrays if the layer has a projection.
    """
    if not isinstance(weights, Mapping):
        raise error(
            TypeError,
            f"weights must be a dict such as the layer's state_dict, got {describe(weights)}.",
        )
    by_cell: dict[_Place, str] = {}
    flat: dict[_Place, str] = {}
    for name in weights:
        match = _BY_CELL.fullmatch(str(name)) or _FLAT.fullmatch(str(name))
        if match is None:
            advice = "Pass only the recurrent layer's weights, with no prefix."
            if str(name).startswith("weight_hr"):
                advice = "Transpose PyTorch's weight_hr, and name it weight_ho."
            raise error(
                ValueError,
                f"weights holds {name!r}, but names must be like 'weight_ih_l0' or "
                f"'0.cell.weight_ih'. {advice}",
            )
        names = by_cell if match.re is _BY_CELL else flat
        place = (int(match["layer"]), bool(match["reverse"]), match["part"])
        if names.setdefault(place, name) != name:
            raise error(ValueError, f"weights holds both {names[place]!r} and {name!r}.")
    if by_cell and (extra := flat.keys() - by_cell.keys()):
        raise error(
            ValueError,
            f"weights holds {flat[min(extra)]!r}, but names its other arrays by cell, as in "
            f"{by_cell[min(by_cell)]!r}. Use one kind of name for all.",
        )
    return by_cell or flat
