"""Which of a served dataset's own files are read, and which are set aside."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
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
from winnowrec.data_lake.records.serving import FEED_FILE, FeedFile, State, Verdict
from winnowrec.data_lake.records.stage_records import ParsedFile
from winnowrec.data_lake.sources.raw import INTERACTIONS
from winnowrec.data_lake.sources.shop.tables import TablesSource
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact

from .feed_files import File, own_files, parsed

_RECENT = 7
_ROWS, _ITEMS = "interactions", "items"


@dataclass
class DataGate:
    """One reading. It writes its verdicts into `state`."""

    context: RunContext
    source: TablesSource
    state: State

    def __post_init__(self) -> None:
        self.context = self.context.without_overrides()  # verdicts outlast the run
        self._settings = self.context.settings("data_gate", GateSettings)
        self._before = self.state.admitted_files()
        self._present: list[FeedFile] = []
        self._unjudged: list[FeedFile] = []

    def vet(self) -> None:
        """Judge each new file, and each one that is set aside if anything has changed since."""
        state, ledger = self.state, {known.identity: known for known in self.state.feed_files}
        for file in own_files(self.context.lake, self.source):
            self._present.append(self._entered(file, ledger.get(file[:3])))
        if self._circumstances() != state.vetted:
            doubted = [one for one in self._present if one.key and one.fault]
            for feed_file in [*self._unjudged, *doubted]:
                self._decide(feed_file)
            for feed_file in self._unjudged if len(self._unjudged) + len(doubted) > 1 else ():
                if feed_file.fault:  # the files after it may have borne it out
                    self._decide(feed_file)
        state.admit(filter(None, map(self._counting_for, self._present)))
        state.set_aside = [feed_file.identity for feed_file in self._present if feed_file.fault]
        state.vetted = self._circumstances() if state.set_aside else None

    def require_stand_ins(self) -> None:
        """Only the lake has the rows that count in place of a file that is set aside."""
        for feed_file in self.state.set_aside_files():
            if (old := self._predecessor(feed_file)) and not self._is_stored(old):
                raise InputError(
                    f"{feed_file.file} is set aside, and the lake's copy of the file before it is "
                    f"damaged. {feed_file.fault}\nPut a sound file in its place, or let it in: "
                    f"winnowrec accept {self.context.name} {shlex.quote(feed_file.file)}"
                )

    def _entered(self, file: File, known: FeedFile | None) -> FeedFile:
        """The file's entry in the ledger."""
        try:
            feed_file = parsed(self.context, self.source, file)
        except InputError as error:
            if known and not known.fault:  # to set it aside would take its rows out
                raise
            role, name, content, _ = file
            feed_file = FeedFile(role=role, file=name, content=content, fault=str(error))
        if known and bool(known.key) == bool(feed_file.key):
            known.key = feed_file.key
            return known
        self.state.enter(feed_file)
        if feed_file.key:
            self._unjudged.append(feed_file)
        else:
            self._record(feed_file, "")
        return feed_file

    def _circumstances(self) -> str:
        files = [(feed_file.key, bool(feed_file.fault)) for feed_file in self._present]
        code = code_digest(__name__, RowJudge.__module__, shapes.__name__)
        return digest([files, self._settings.model_dump(), self._split, code])

    def _decide(self, feed_file: FeedFile) -> None:
        was_set_aside, twin = bool(feed_file.fault), self._twin(feed_file)
        feed_file.fault = None if twin else self._fault(feed_file)
        if feed_file.fault:
            if not was_set_aside:
                self._record(feed_file, "")
            return
        if feed_file.role == _ROWS and not twin:
            self._judge.admit(self._rows([feed_file]))
            feed_file.note = None if was_set_aside else self._volume_note(feed_file)
        self._accepted.append(feed_file)
        reason = feed_file.note or f"Nothing is amiss with its {feed_file.rows:,} rows."
        reason = f"It has the rows of {twin.file}." if twin else reason
        self._record(feed_file, f"It is checked again. {reason}" if was_set_aside else reason)

    def _fault(self, feed_file: FeedFile) -> str | None:
        record, replaced = ParsedFile.of(self._stored(feed_file)), self._replaced_by(feed_file)
        if record.is_cut_off:
            return "It ends in the middle of a row."
        if not feed_file.rows:
            return "It has no rows."
        peers = [replaced] if replaced else self._peers(feed_file)
        if fault := shapes.column_fault(record, [ParsedFile.of(self._stored(p)) for p in peers]):
            return fault
        if feed_file.role == _ROWS:
            return self._rows_fault(feed_file, replaced)
        if not replaced or feed_file.role != _ITEMS:
            return None
        new, old = (self._stored(file).read("rows") for file in (feed_file, replaced))
        return shapes.items_fault(new, old, older_and_newest(self._judge.accepted)[1])

    def _rows_fault(self, feed_file: FeedFile, replaced: FeedFile | None) -> str | None:
        rows = self._rows([feed_file])
        if fault := self._split_fault(rows) or self._shrinking_fault(rows, replaced):
            return fault
        fault, gain = self._judge.judge(rows, [self._rows([w]) for w in self._witnesses(feed_file)])
        feed_file.gain = gain.value if gain else None
        return fault

    def _split_fault(self, rows: pl.DataFrame) -> str | None:
        if self.context.dataset.orders:  # the lines get their times from there
            return None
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

    def _shrinking_fault(self, rows: pl.DataFrame, old: FeedFile | None) -> str | None:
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
        elif shapes.has_moved_on(rows, self._rows([old])):
            return None
        return f"It has {len(rows):,} rows, where the file that it replaces had {old.rows:,}."

    def _volume_note(self, feed_file: FeedFile) -> str | None:
        sizes = [old.rows for old in self._accepted if old.role == _ROWS][1:]  # less the history
        recent = sizes[-_RECENT:] if self._adds_rows else []
        return shapes.volume_note(feed_file.rows, recent, self._settings.least_drop_share)

    def _twin(self, feed_file: FeedFile) -> FeedFile | None:
        """The file that it was before it was renamed or compressed."""
        names, rows = {d.file for d in self._present}, self._stored(feed_file).table_digest("rows")
        gone = (old for old in self._accepted if old.file not in names)
        return next((old for old in gone if self._stored(old).table_digest("rows") == rows), None)

    def _replaced_by(self, feed_file: FeedFile) -> FeedFile | None:
        old = self._predecessor(feed_file)
        return old if old and self._is_stored(old) else None

    def _predecessor(self, feed_file: FeedFile) -> FeedFile | None:
        replaces_any = feed_file.role == _ITEMS or (feed_file.role == _ROWS and not self._adds_rows)
        olds = (old for old in reversed(self._before) if old.role == feed_file.role)
        return next((old for old in olds if replaces_any or old.file == feed_file.file), None)

    def _counting_for(self, feed_file: FeedFile) -> FeedFile | None:
        """What it would have replaced stays in, while a file is set aside."""
        return self._predecessor(feed_file) if feed_file.fault else feed_file

    def _peers(self, feed_file: FeedFile) -> list[FeedFile]:
        """The latest accepted files that are named like it, or else of any name."""

        def series(name: str) -> str:
            return re.sub(r"\d+|\.[^/]*$", "", name)

        peers = [old for old in self._accepted if old.role == feed_file.role]
        alike = [old for old in peers if series(old.file) == series(feed_file.file)]
        return (alike or peers)[-_RECENT:]

    def _witnesses(self, feed_file: FeedFile) -> list[FeedFile]:
        """Other files that are set aside: beside it in a feed, or the snapshots before it."""
        others = self._present if self._adds_rows else self.state.latest_refused(but=feed_file)
        doubted = (o for o in others if o is not feed_file and o.role == _ROWS and o.fault)
        return list(filter(self._is_stored, doubted))[-_RECENT:]

    def _record(self, feed_file: FeedFile, reason: str) -> None:
        verdict: Verdict = "set aside" if feed_file.fault else "accepted"
        reason = feed_file.fault or reason
        self.state.note("data", verdict, feed_file.file, reason, score=feed_file.gain)

    @cached_property
    def _accepted(self) -> list[FeedFile]:
        """Those of the last reading, even if they have gone, and any accepted since."""
        new = {feed_file.identity for feed_file in self._unjudged}
        kept = [one for one in self._present if not one.fault and one.identity not in new]
        found = {feed_file.identity: feed_file for feed_file in (*self._before, *kept)}
        return list(filter(self._is_stored, found.values()))

    @cached_property
    def _judge(self) -> RowJudge:
        items = [one for one in (*self._accepted, *self._present) if one.role == _ITEMS]
        listed = [self._stored(one).read("rows", "item_id") for one in items if one.key]
        return RowJudge(
            self._rows(feed_file for feed_file in self._accepted if feed_file.role == _ROWS),
            pl.concat([INTERACTIONS.to_frame().select("item_id"), *listed]).to_series(),
            self._settings.least_gain_share,
        )

    @cached_property
    def _adds_rows(self) -> bool:
        return self.context.dataset.adds_rows(self.context.folder)

    @cached_property
    def _split(self) -> SplitMethod | None:
        return self.context.settings("interactions", InteractionSettings).split

    def _rows(self, feed_files: Iterable[FeedFile]) -> pl.DataFrame:
        def read(feed_file: FeedFile) -> pl.DataFrame:
            stored = self._stored(feed_file)
            rows = stored.read("rows", *INTERACTIONS)
            if not rows["user_id"].count() and "session_id" in ParsedFile.of(stored).headers:
                return rows.with_columns(user_id=stored.read("rows", "session_id").to_series())
            return rows

        return pl.concat([INTERACTIONS.to_frame(), *map(read, feed_files)], rechunk=True)

    def _stored(self, feed_file: FeedFile) -> Artifact:
        return self.context.lake.get(FEED_FILE, str(feed_file.key))

    def _is_stored(self, feed_file: FeedFile) -> bool:
        found = self.context.lake.find(FEED_FILE, str(feed_file.key))
        return found is not None and not found.damaged_files()
