"""Which of a served dataset's own files are read, and which are set aside."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import Chain
from winnowrec.assets.cache.settings import GateSettings
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.gate import shapes
from winnowrec.data_lake.gate.new_rows import RowJudge, older_and_newest, unseen
from winnowrec.data_lake.prepare.interactions import (
    EmptyCellsError,
    InteractionSettings,
    split_method,
)
from winnowrec.data_lake.prepare.splits import SplitMethod
from winnowrec.data_lake.records.serving import DROP, Decision, Drop, Standing, State
from winnowrec.data_lake.sources.raw import INTERACTIONS
from winnowrec.data_lake.sources.tables import TablesSource
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .feed_files import File, own_files, parsed

_RECENT = 7
_ROWS, _ITEMS = "interactions", "items"


@dataclass
class DataGate:
    """One reading. It writes its verdicts into `state`."""

    chain: Chain
    source: TablesSource
    state: State

    def __post_init__(self) -> None:
        self.chain = self.chain.without_overrides()  # verdicts outlast the run
        self._settings = self.chain.settings("data_gate", GateSettings)
        self._before = self.state.admitted_drops()
        self._present: list[Drop] = []
        self._unjudged: list[Drop] = []

    def vet(self) -> None:
        """Judge each new file, and each one that is set aside if anything has changed since."""
        state, ledger = self.state, {drop.identity: drop for drop in self.state.drops}
        for file in own_files(self.source):
            self._present.append(self._entered(file, ledger.get(file[:3])))
        if self._circumstances() != state.vetted:
            doubted = [drop for drop in self._present if drop.key and drop.fault]
            for drop in [*self._unjudged, *doubted]:
                self._decide(drop)
            for drop in self._unjudged if len(self._unjudged) + len(doubted) > 1 else ():
                if drop.fault:  # the files after it may have borne it out
                    self._decide(drop)
        state.vetted = self._circumstances()
        state.admit(filter(None, map(self._counting_for, self._present)))
        state.set_aside = [drop.identity for drop in self._present if drop.fault]

    def _entered(self, file: File, known: Drop | None) -> Drop:
        """The file's entry in the ledger."""
        try:
            drop = parsed(self.chain, self.source, file)
        except InputError as error:
            if known and not known.fault:  # to set it aside would take its rows out
                raise
            drop = Drop(role=file.role, file=file.name, content=file.content, fault=str(error))
        if known and bool(known.key) == bool(drop.key):
            known.key = drop.key
            return known
        self.state.enter(drop)
        if drop.key:
            self._unjudged.append(drop)
        else:
            self._record(drop, "")
        return drop

    def _circumstances(self) -> str:
        files = [(drop.key, bool(drop.fault)) for drop in self._present]
        code = code_digest(__name__, RowJudge.__module__, shapes.__name__)
        return digest([files, self._settings.model_dump(), self._split, code])

    def _decide(self, drop: Drop) -> None:
        was_set_aside, twin = bool(drop.fault), self._twin(drop)
        drop.fault = None if twin else self._fault(drop)
        if drop.fault:
            if not was_set_aside:
                self._record(drop, "")
            return
        if drop.role == _ROWS and not twin:
            self._judge.admit(self._rows([drop]))
            drop.note = None if was_set_aside else self._volume_note(drop)
        self._accepted.append(drop)
        reason = drop.note or f"Nothing is amiss with its {drop.rows:,} rows."
        reason = f"It has the rows of {twin.file}." if twin else reason
        self._record(drop, f"It is judged again. {reason}" if was_set_aside else reason)

    def _fault(self, drop: Drop) -> str | None:
        facts, replaced = self._stored(drop).facts, self._replaced_by(drop)
        if facts["is_cut_off"]:
            return "It ends in the middle of a row."
        if not drop.rows:
            return "It has no rows."
        peers = [replaced] if replaced else self._peers(drop)
        if fault := shapes.column_fault(facts, [self._stored(peer).facts for peer in peers]):
            return fault
        if drop.role == _ROWS:
            return self._rows_fault(drop, replaced)
        if not replaced:
            return None
        new, old = (self._stored(file).read("rows") for file in (drop, replaced))
        return shapes.items_fault(new, old, older_and_newest(self._judge.accepted)[1])

    def _rows_fault(self, drop: Drop, replaced: Drop | None) -> str | None:
        rows = self._rows([drop])
        if fault := self._split_fault(rows) or self._shrinking_fault(rows, replaced):
            return fault
        fault, gain = self._judge.judge(rows, [self._rows([w]) for w in self._witnesses(drop)])
        drop.standing = Standing(gain=gain.value, error=gain.error) if gain else Standing()
        return fault

    def _split_fault(self, rows: pl.DataFrame) -> str | None:
        together = pl.concat([self._judge.accepted, rows]) if self._adds_rows else rows
        try:
            split_method(together, self._split, is_dump=False)
        except EmptyCellsError as error:
            lacking = rows[error.column].null_count()
            return (
                f"The split needs a {error.column}, and {lacking:,} of its rows have none."
                if lacking
                else f"The earlier files have no {error.column}. To mix them, set split to random."
            )
        return None

    def _shrinking_fault(self, rows: pl.DataFrame, old: Drop | None) -> str | None:
        if not old or len(rows) >= shapes.LEAST_KEPT_SHARE * old.rows:
            return None
        if not self._settings.least_drop_share:
            return None
        if self._adds_rows:  # a name may be used again for new rows, and old ones may have moved
            before = self._rows([old])
            lost = unseen(before, self._rows(d for d in self._present if d.role == _ROWS and d.key))
            is_new = 2 * len(unseen(rows, before)) > len(rows)
            if is_new or len(lost) <= (1 - shapes.LEAST_KEPT_SHARE) * old.rows:
                return None
        return f"It has {len(rows):,} rows, where the file that it replaces had {old.rows:,}."

    def _volume_note(self, drop: Drop) -> str | None:
        sizes = [old.rows for old in self._accepted if old.role == _ROWS][1:]  # less the history
        recent = sizes[-_RECENT:] if self._adds_rows else []
        return shapes.volume_note(drop.rows, recent, self._settings.least_drop_share)

    def _twin(self, drop: Drop) -> Drop | None:
        """The file that it was before it was renamed or compressed."""
        names, rows = {d.file for d in self._present}, self._stored(drop).table_digest("rows")
        gone = (old for old in self._accepted if old.file not in names)
        return next((old for old in gone if self._stored(old).table_digest("rows") == rows), None)

    def _replaced_by(self, drop: Drop) -> Drop | None:
        replaces_any = drop.role == _ITEMS or not self._adds_rows
        for old in reversed(self._before):
            if old.role == drop.role and (replaces_any or old.file == drop.file):
                return old if self._is_stored(old) else None
        return None

    def _counting_for(self, drop: Drop) -> Drop | None:
        """What it would have replaced stays in, while a file is set aside."""
        return self._replaced_by(drop) if drop.fault else drop

    def _peers(self, drop: Drop) -> list[Drop]:
        """The latest accepted files that are named like it, or else of any name."""

        def series(name: str) -> str:
            return re.sub(r"\d+|\.[^/]*$", "", name)

        peers = [old for old in self._accepted if old.role == drop.role]
        return ([old for old in peers if series(old.file) == series(drop.file)] or peers)[-_RECENT:]

    def _witnesses(self, drop: Drop) -> list[Drop]:
        """Other files that are set aside: beside it in a feed, or the snapshots before it."""
        others = self._present if self._adds_rows else self.state.latest_refused(but=drop)
        return [
            other
            for other in others
            if other is not drop and other.role == _ROWS and other.fault and self._is_stored(other)
        ][-_RECENT:]

    def _record(self, drop: Drop, reason: str) -> None:
        self.state.decisions.append(
            Decision(
                gate="data",
                decision="set aside" if drop.fault else "accepted",
                subject=drop.file,
                reason=drop.fault or reason,
                score=drop.standing.gain,
            )
        )

    @cached_property
    def _accepted(self) -> list[Drop]:
        """Those of the last reading, even if they have gone, and any accepted since."""
        new = {drop.identity for drop in self._unjudged}
        kept = [drop for drop in self._present if not drop.fault and drop.identity not in new]
        found = {drop.identity: drop for drop in (*self._before, *kept)}
        return list(filter(self._is_stored, found.values()))

    @cached_property
    def _judge(self) -> RowJudge:
        items = [drop for drop in (*self._accepted, *self._present) if drop.role == _ITEMS]
        listed = [self._stored(drop).read("rows", "item_id") for drop in items if drop.key]
        return RowJudge(
            self._rows(drop for drop in self._accepted if drop.role == _ROWS),
            pl.concat([INTERACTIONS.to_frame().select("item_id"), *listed]).to_series(),
            self._settings.least_gain_share,
        )

    @cached_property
    def _adds_rows(self) -> bool:
        return self.chain.dataset.adds_rows(self.chain.folder)

    @cached_property
    def _split(self) -> SplitMethod | None:
        return self.chain.settings("interactions", InteractionSettings).split

    def _rows(self, drops: Iterable[Drop]) -> pl.DataFrame:
        tables = (self._stored(drop).read("rows", *INTERACTIONS) for drop in drops)
        return pl.concat([INTERACTIONS.to_frame(), *tables], rechunk=True)

    def _stored(self, drop: Drop) -> Artifact:
        return self.chain.lake.get(DROP, str(drop.key))

    def _is_stored(self, drop: Drop) -> bool:
        found = self.chain.lake.find(DROP, str(drop.key))
        return found is not None and not found.damaged_files()
