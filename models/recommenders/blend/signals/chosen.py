"""Which signals there are for some training data, and the first stage that they make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from winnowrec.models.data import Arrays, TrainingData
from winnowrec.models.events import Events
from winnowrec.models.ranking.top_items import DotProducts
from winnowrec.models.recommenders.base import BasketScorer
from winnowrec.models.recommenders.blend.candidates import FirstStage
from winnowrec.models.recommenders.blend.settings import BlendConfig, SignalName
from winnowrec.models.sparse import SparseMatrix

from .meetings import Meetings, co_likes, co_orders, transitions
from .reading import Signal
from .repeats import Repeats, repeat_rates
from .trends import Trends, latest_sales
from .vectors import Content, EachLike, sequence_signal

_LARGEST_SINGLE_STEP = 2


@dataclass(frozen=True)
class Signals:
    config: BlendConfig
    data: TrainingData

    @property
    def wants_sequence(self) -> bool:
        """Pair counts serve short histories and whole orders as well, in far less time."""
        data, config = self.data, self.config
        if not data.forecasting or data.counts_repeats or "sequence" in config.without_signals:
            return False
        is_long = len(data.likes.columns) >= config.long_history * data.users
        return is_long and bool(len(data.events) < _LARGEST_SINGLE_STEP * data.events.steps[-1])

    def first_stage(
        self, winnow: DotProducts[SparseMatrix], sequence: BasketScorer | None
    ) -> FirstStage:
        learned = self._chosen({"each_like": lambda: EachLike(winnow)})
        learned += [sequence_signal(sequence)] if sequence else []
        size, repeats = self.config.shortlist, self.data.counts_repeats
        signals = [*learned, *self._counted]
        data, size = self.data, size + repeats * size // 2
        is_large = data.device.type == "cpu" and data.items > self.config.most_exact_catalogue
        return FirstStage(winnow, signals, size, repeats, data.likes if is_large else None)

    @cached_property
    def _counted(self) -> list[Signal]:
        """Those that follow from the data alone."""
        data, own_items = self.data, self.config.shortlist * 2 // 3

        def counted(name: SignalName, count: Callable[[Events], Arrays]) -> Arrays:
            return data.counted(name, lambda: count(data.events))

        makers: dict[SignalName, Callable[[], Signal]] = {
            "content": lambda: Content({name: m.vectors for name, m in data.modalities.items()}),
            "transitions": lambda: Meetings(counted("transitions", transitions)),
            "co_likes": lambda: Meetings(counted("co_likes", co_likes)),
            "orders": lambda: Meetings(counted("orders", co_orders)),
            "trends": lambda: Trends(counted("trends", latest_sales), lambda: data.events),
        }
        if data.counts_repeats:
            rates = partial(repeat_rates, target_strength=(strength := data.target_strength))
            makers["repeats"] = lambda: Repeats(counted("repeats", rates), strength, own_items)
        return self._chosen(makers)

    def _chosen(self, makers: dict[SignalName, Callable[[], Signal]]) -> list[Signal]:
        return [make() for name, make in makers.items() if name not in self.config.without_signals]
