"""Vector and matrix norms, and the ops built on them.

No op overflows or underflows where the answer fits the dtype, and all have gradient 0 at zero.
"""

# Pickles made with jaxops 0.1.0 look for the layer here.
from jaxops._ops.norms.lengths import PairwiseDistance as PairwiseDistance
