"""Which checks of the audit each op meets in the quick run. The exhaustive run adds the rest."""

from collections import defaultdict

from jaxops.testing._records import RECORDS

# What depends on an op's own code. Most of them share two compiled programs.
_OWN = {"samples", "errors", "jit", "gradient", "float32", "float64", "range", "transpose"}
# What depends on its body. Each is run on one op of each body.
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
        _BODIES[_record.body or _record.op].append(_record.op)

QUICK_CHECKS = {
    op: _OWN | set(_SHARED[place :: len(ops)])
    for ops in _BODIES.values()
    for place, op in enumerate(ops)
}
