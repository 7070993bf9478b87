"""Which checks of the audit each op meets in the quick run, and which in the exhaustive one."""

from collections import defaultdict

from jaxops.testing._records import RECORDS

# What depends on an op's own code. Most of them share two compiled programs.
_OWN = {"samples", "errors", "jit", "gradient", "float32", "float64", "range", "transpose"}
# What depends on its body. They are dealt out among its ops, a fifth at most to each.
_SHARED = [
    "sharding",
    "bfloat16",
    "hessian",
    "empty",
    "export",
    "vmap",
    "forward",
    "complex64",
    "scan",
    "int32",
]

_BODIES = defaultdict(list)
for _record in RECORDS.values():
    if not _record.alias_of:
        _BODIES[_record.op].append(_record.op)

QUICK_CHECKS = {
    op: _OWN | set(_SHARED[(first + place) % hands :: hands])
    for first, ops in enumerate(_BODIES.values())
    for hands in [max(len(ops), 5)]
    for place, op in enumerate(ops)
}
# Without the kernels too, each body meets every shared check, but on only one of its ops.
_DEALT = [*_SHARED, "large", "checkify"]
LEFT_TO_OTHERS = {
    op: frozenset(_DEALT) - set(_DEALT[place :: len(ops)])
    for ops in _BODIES.values()
    for place, op in enumerate(ops)
}
# These are slow, and in a body of four ops or more the exhaustive run gives each to every third op.
_SLOW = ("large", "devices", "sharding")
LEFT_OUT = {
    op: {check for i, check in enumerate(_SLOW) if len(ops) >= 4 and i != place % 3}
    - QUICK_CHECKS[op]
    for ops in _BODIES.values()
    for place, op in enumerate(ops)
}
