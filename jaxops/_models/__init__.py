"""Paddle's saved programs as JAX functions: a reader, an interpreter, and translations of ops.

`loading.py` reads the files into a `Program`, and wraps it in a `Model`, which analyses it once in
a `Plan`. Each call of `Model.apply` makes a `Frame`, which runs the ops by their `translations`.

Three terms recur:

- A value is *known* if it is concrete while JAX traces, as constants and sizes are.
- A *slot* is where a frame keeps a value. It is the value's id, except that the result of an
  in-place op shares the slot of the operand that it overwrites.
- *Scratch space* is a weight that a program declares but does not store, such as the dropout state
  of a recurrent layer. It has no value here.
"""
