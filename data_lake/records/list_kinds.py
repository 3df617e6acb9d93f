"""The kinds of list, what each is asked with, and where each is stored."""

from enum import StrEnum
from typing import Self

from winnowrec.data_lake.errors import InputError, unknown


class Kind(StrEnum):
    FOR_YOU = "for_you"
    NEW = "new"
    AGAIN = "again"
    TOGETHER = "together"
    SIMILAR = "similar"

    @classmethod
    def named(cls, name: str) -> Self:
        if name not in list(cls):
            raise unknown("kind", name, [kind.value for kind in cls])
        return cls(name)

    @property
    def is_for_users(self) -> bool:
        return self not in (Kind.TOGETHER, Kind.SIMILAR)

    @property
    def owner(self) -> str:
        """The column that says whose list a row is of."""
        return "user_id" if self.is_for_users else "for_item_id"

    @property
    def table(self) -> str:
        return "recommendations" if self is Kind.FOR_YOU else f"recommendations_{self}"

    def require_for_user(self) -> None:
        if not self.is_for_users:
            raise InputError(
                f"The kind {self} is asked with items, not with a user. "
                "A user's kinds are for_you, new and again."
            )

    def require_for_basket(self, size: int) -> None:
        if self is Kind.AGAIN:
            raise InputError(
                "The kind again lists what a user has had, so it is asked with a user. "
                "A basket's kinds are for_you, together and similar."
            )
        if self is Kind.SIMILAR and size != 1:
            raise InputError(
                f"The kind similar gives substitutes for one item, and {size:,} are given. "
                "For what completes a basket, use the kind together."
            )
