"""Names that the pickles of jaxops 0.2.0 refer to. `Graph.__setstate__` drops their contents."""


class _Dropped:
    def __new__(cls, *_: object) -> "_Dropped":
        return super().__new__(cls)


Grouping = NeighbourLists = _Dropped
