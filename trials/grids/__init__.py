"""The calls that are compared with Paddle: for each op, a cross product of its options.

Each module has `CALLS`. It may have `WITHOUT_GRADIENT`, the arguments of each op that Paddle gives
no gradient or a wrong one, and `departures(call, ours)`, which flags the reasons why the two may
differ on a call.
"""
