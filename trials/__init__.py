"""Checks against outside references.

Each is a command, `python -m trials.NAME`. Those that call Paddle need the `peers` extra.

- `claims`: what the manual says about Paddle, PyTorch and JAX.
- `options`: the public ops beside Paddle's, over the grids of options in `grids/`.
- `translations`: the loader, on programs of one call each.
- `round_trip`: whole models that come from Paddle, train, and go back.
- `fixtures`: exports the small models that `tests/models` loads.
- `sweep`: large chains of ops beside NumPy, to find faults of XLA.
"""
