"""Whether a file's new rows are like the accepted ones. Their number plays no part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from winnowrec.data_lake.records.serving import WITNESSES

from .gain import LEAST_USERS, Gain, personal_gain

_ROW = ["user_id", "item_id", "timestamp"]
_LEAST_ROWS, _NEWEST_SHARE, _LEAST_KNOWN_SHARE, _MOST_ODD_RATINGS = 30, 0.1, 0.1, 0.1
_CHANCE_ERRORS, _NEGLIGIBLE_GAIN, _SURE_ERRORS = 3, 0.01, 2


def unseen(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """A row is known by its user, item and time, whichever file it is in."""
    return rows.join(others, _ROW, "anti", nulls_equal=True, maintain_order="left")


def known_share(rows: pl.DataFrame, item_ids: pl.Series) -> float:
    return int(rows["item_id"].is_in(item_ids.implode()).sum()) / max(rows["item_id"].count(), 1)


def older_and_newest(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = rows.sort("timestamp", maintain_order=True)
    cut = int(len(rows) * (1 - _NEWEST_SHARE))
    return rows[:cut], rows[cut:]


@dataclass
class RowJudge:
    """What is usual is measured afresh, on the newest accepted rows against the older ones."""

    accepted: pl.DataFrame
    listed: pl.Series
    """The ids of the items file, if there is one."""
    least_gain_share: float

    def admit(self, rows: pl.DataFrame) -> None:
        self.accepted = pl.concat([self.accepted, rows])

    def judge(
        self, rows: pl.DataFrame, witnesses: Sequence[pl.DataFrame]
    ) -> tuple[str | None, Gain | None]:
        """What is wrong with the rows, if anything. `witnesses` are other doubted files."""
        new = unseen(rows, self.accepted).sort("timestamp", maintain_order=True)
        if len(new) < _LEAST_ROWS or new["user_id"].n_unique() < LEAST_USERS:
            return None, None
        if fault := self._scale_fault(new) or self._unknown_items_fault(new, witnesses):
            return fault, None
        gain = personal_gain(self.accepted, new)
        if self._gain_fault(gain) and len(witnesses) >= WITNESSES:
            # Tastes may have changed. Shuffled files have nothing in common, but for copies.
            others = unseen(pl.concat(witnesses), new)
            again = personal_gain(pl.concat([self.accepted, others]), new)
            gain = again if again and not _is_chance(again) else gain
        return self._gain_fault(gain), gain

    def _scale_fault(self, new: pl.DataFrame) -> str | None:
        """The like threshold follows the top of the scale."""
        before, ratings = self.accepted["rating"].drop_nulls(), new["rating"].drop_nulls()
        if min(len(before), len(ratings)) < _LEAST_ROWS:
            return None
        top = before.top_k(1 + len(before) // 100).sort().ceil()[0]
        if (over := (ratings > top).sum()) <= _MOST_ODD_RATINGS * len(ratings):
            return None
        return f"{over:,} of its new ratings are over {top:g}, the top of the scale so far."

    def _unknown_items_fault(
        self, new: pl.DataFrame, witnesses: Sequence[pl.DataFrame]
    ) -> str | None:
        older, newest = self._usual_rows
        known = [self.accepted["item_id"], self.listed]
        # Where an items file lists what sells, it alone can vouch for new ids.
        if witnesses and known_share(newest, self.listed) < 0.5:
            seen = pl.concat(rows["item_id"].unique() for rows in witnesses).value_counts()
            known.append(seen.filter(pl.col("count") >= WITNESSES)["item_id"])
        share = known_share(new, pl.concat(known).unique())
        usual = known_share(newest, pl.concat([older["item_id"], self.listed]).unique())
        if share >= _LEAST_KNOWN_SHARE * usual:
            return None
        return (
            f"Only {share:.0%} of its new rows are of known items, where {usual:.0%} is usual. "
            "Its ids may be spelt another way."
        )

    def _gain_fault(self, gain: Gain | None) -> str | None:
        """It must be both no better than chance, and surely under what is usual."""
        if not gain or not _is_chance(gain) or self.least_gain_share <= 0:
            return None
        usual = self._usual_gain
        if not usual or _is_chance(usual):
            return None
        if gain.value + _SURE_ERRORS * gain.error >= self.least_gain_share * usual.value:
            return None
        return (
            f"Its items suit its users no better than by chance: the gain is {gain.value:.2f}, "
            f"where {usual.value:.2f} is usual. Its users and items may be mismatched."
        )

    @cached_property
    def _usual_rows(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return older_and_newest(self.accepted)

    @cached_property
    def _usual_gain(self) -> Gain | None:
        return personal_gain(*self._usual_rows)


def _is_chance(gain: Gain) -> bool:
    return gain.value < _CHANCE_ERRORS * gain.error + _NEGLIGIBLE_GAIN
