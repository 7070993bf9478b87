"""Records of the sliding-window ops. The NumPy references take channels first."""

from jaxops._ops.windows.records import convolutions, patches, pools

RECORDS = [*convolutions.RECORDS, *pools.RECORDS, *patches.RECORDS]
