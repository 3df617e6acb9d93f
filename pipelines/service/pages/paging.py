"""Long tables, a page at a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paging:
    total: int
    wanted: int
    """Counted from 1. One that is out of range gives the nearest."""
    length: int = 25

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.length))

    @property
    def number(self) -> int:
        return min(max(self.wanted, 1), self.last)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * self.length, self.number * self.length)
