"""A dataset's own files, each parsed once, and admitted unless the data gate sets it aside."""

from pathlib import Path
from typing import NamedTuple

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.serving import DROP, Decision, Drop, Serving, State
from winnowrec.data_lake.sources.blocks import content_of, is_cut_off
from winnowrec.data_lake.sources.intake import Intake
from winnowrec.data_lake.sources.recognise import only_file
from winnowrec.data_lake.sources.tables import TablesSource
from winnowrec.data_lake.store import Facts

from .chain import Chain
from .code import code_digest


class _File(NamedTuple):
    role: str
    name: str
    content: str
    path: Path


def admitted(chain: Chain, source: TablesSource) -> list[Drop]:
    """Until there is a champion to protect, every file is admitted, and a bad one is an error."""
    files = (  # each is hashed only at its turn, which may come after a long wait
        _File(role, name, content_of(path), path)
        for role, named in source.tables.items()
        for name, path in named.items()
    )
    serving = Serving(chain.lake, chain.name)
    if not serving.state().champions:
        return [_parsed(chain, source, file) for file in files]
    with serving.editing() as state:
        ledger = {(drop.role, drop.file, drop.content): drop for drop in state.drops}
        vetted = (_vetted(chain, source, state, file, ledger.get(file[:3])) for file in files)
        found = list(filter(None, vetted))
        state.admitted = [str(drop.key) for drop in found]
    return found


def _vetted(
    chain: Chain, source: TablesSource, state: State, file: _File, known: Drop | None
) -> Drop | None:
    """The file as it is, or if that is set aside, what it would have replaced."""
    try:
        drop = _parsed(chain, source, file)
    except InputError as error:
        # Setting a file aside that was once accepted would take its rows out of the training.
        is_accepted = not known.fault if known else chain.trusts_files
        if is_accepted:
            raise
        drop = Drop(role=file.role, file=file.name, content=file.content, fault=str(error))
    if known and bool(known.key) == bool(drop.key):
        known.key, drop = drop.key, known
    else:
        _judge(chain, state, drop)
        state.drops = [*(other for other in state.drops if other is not known), drop]
        state.decisions.append(_decision(drop))
    if not drop.fault:
        return drop
    chain.log(f"{drop.file} is set aside: {drop.fault}")
    earlier, replaces = _accepted(state, drop.role), _replaces(chain, drop.role)
    replaced = (old for old in reversed(earlier) if replaces or old.file == drop.file)
    return next((old for old in replaced if chain.lake.find(DROP, str(old.key))), None)


def _judge(chain: Chain, state: State, drop: Drop) -> None:
    if drop.key and not chain.trusts_files:
        from ..retraining.data_gate import judge

        earlier, replaces = _accepted(state, drop.role), _replaces(chain, drop.role)
        drop.fault, drop.standing = judge(chain, drop, earlier, replaces)


def _accepted(state: State, role: str) -> list[Drop]:
    return [drop for drop in state.drops if drop.role == role and not drop.fault]


def _replaces(chain: Chain, role: str) -> bool:
    """Whether a new file of this role takes the place of the one before."""
    return role == "items" or not chain.dataset.adds_rows(chain.folder)


def _decision(drop: Drop) -> Decision:
    return Decision(
        gate="data",
        decision="set aside" if drop.fault else "accepted",
        subject=drop.file,
        reason=drop.fault or f"Nothing is amiss with its {drop.rows:,} rows.",
        score=drop.standing.gain,
    )


def _parsed(chain: Chain, source: TablesSource, file: _File) -> Drop:
    role, name, content, path = file

    def build(folder: Path) -> Facts:
        intake, table = Intake(wants_text=True), only_file(path, chain.lake)
        rows = source.parse(role, table, intake)
        faults, [screen] = intake.rejected(), intake.screens
        if content_of(path) != content:
            raise InputError(f"{path} is still being written.")
        rows.write_parquet(folder / "rows.parquet", compression="lz4")
        faults.write_parquet(folder / "faults.parquet")
        ends_badly = len(faults) > 0 and is_cut_off(table, faults["line"][-1])
        return {
            "file": name,
            "rows": len(rows),
            "rows_seen": screen.rows_seen,
            "has_text": intake.has_text,
            "is_cut_off": ends_badly,
            "item_header": screen.item_header,
            "unread_columns": screen.unread_columns,
        }

    code = code_digest(__name__, TablesSource.__module__, only_file.__module__)
    key = [role, name, content, source.columns, source.forgotten, code]
    stored = chain.cached(DROP, key, build).artifact
    return Drop(role=role, file=name, content=content, key=stored.key, rows=stored.facts["rows"])
