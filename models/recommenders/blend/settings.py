"""blend's hyperparameters."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from winnowrec.models.recommenders.winnow import WinnowConfig
from winnowrec.models.settings import Several

SignalName = Literal[
    "each_like", "content", "sequence", "transitions", "co_likes", "orders", "repeats", "trends"
]


class BlendConfig(WinnowConfig):
    inherits = ("winnow", WinnowConfig)

    without_signals: Several[SignalName] = ()
    shortlist: int = Field(default=150, ge=2, le=10_000)
    """The candidates of each user; half as many again where repeats count."""
    most_exact_catalogue: PositiveInt = 50_000
    """Above this many items, a CPU takes many users' candidates from an approximate index."""
    trees: NonNegativeInt = 150
    """The most for each fold of users."""
    leaves: int = Field(default=20, ge=2, le=1024)
    tree_rate: PositiveFloat = 0.13
    earlier_windows: NonNegativeInt = Field(default=4, le=12)
    """How many more moments the ranker learns from, where validation has few users."""
    long_history: PositiveInt = 50
    """From this mean number of likes, one at a time and in order, a sequence model is a signal."""
