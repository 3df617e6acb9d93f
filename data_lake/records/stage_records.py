"""What a stage states of its result, for the stages and tables that read it."""

from collections.abc import Sequence
from typing import Any

from winnowrec.data_lake.prepare.splits import SplitMethod
from winnowrec.data_lake.storage.store import Place, Record


class ParsedFile(Record):
    file: str
    rows: int
    rows_seen: int
    """The malformed ones too."""
    has_text: bool
    is_cut_off: bool
    headers: dict[str, str]
    """What it calls each column that is read, by the role."""
    has_header: bool = True
    date_order: str | None = None
    unread_columns: list[str]
    filled: dict[str, float]
    """For each column that is read, the share of its cells that are not empty."""


class RawRecord(Record):
    format: str
    rows: int
    item_rows: int
    rejected: int
    left_out: dict[str, int]
    """How many sound rows were not wanted, by the reason."""
    contents: dict[str, Any]
    """The digests of its files, by their role."""
    has_text: bool


class SplitRecord(Record):
    """Of any rows that a model can be trained on."""

    split_method: SplitMethod
    like_threshold: float | None
    is_dump: bool = False
    allow_repeats: bool = False
    target_strength: float = 1
    """The least weight of an event that is a target."""
    highest_rating_wins: bool = False

    @property
    def splits_pairs(self) -> bool:
        """Whether all of a user's events on one item are in one split."""
        return self.is_dump or self.split_method in ("random", "cold-item")

    @property
    def counts_repeats(self) -> bool:
        return self.allow_repeats and not self.splits_pairs


class InteractionsRecord(SplitRecord):
    users: int
    items: int
    interactions: int
    train: int
    valid: int
    test: int
    columns: list[str]
    """Those beside the ids that have any value."""
    dislikes: int
    core: int
    repeats: int
    outside_core: int
    events: int = 0
    guests: int = 0
    """Events with no user."""
    returns: int = 0
    notes: Sequence[str] = ()
    """How the events and ratings were understood."""


class ItemsRecord(Record):
    items: int
    unsold: int
    with_title: int
    unlisted: int = 0
    """Items with interactions that the items file lacks."""


class FeaturesRecord(Record, extra="allow"):
    """An extractor may add counts of its own, which are only shown."""

    present: int
    missing: int
    width: int
    varies: bool
    """Whether any two items differ."""
    encoder: str | None = None
    came_with_data: bool = False


class CandidateRecord(Record):
    best_epoch: int
    valid_score: float
    objective: str


class ListsRecord(Record):
    users: int
    rows: int
    champion: str
    inputs: dict[str, Place]
    """The interactions and the items that they were made for."""
    allow_repeats: bool
    """Whether `for_you` may hold what its user has had."""
    has_every_item: bool = False
    """Whether no item was left without `together` and `similar` lists to save time."""
    setup: str | None = None
    """A digest of their settings, rules and code."""


class SimulationRecord(Record):
    valid_score: float
    seconds: float
    metrics: list[dict[str, Any]]
    rounds: list[dict[str, Any]]
