"""Which row of a table is its header, and which of its columns has which role."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from winnowrec.data_lake.errors import InputError

Spellings = Mapping[str, Sequence[str]]
"""For each role, the headers that may stand for it, best first."""

_VALUE = re.compile(r"-?\d[\d.:/ -]*")
_RATINGS_ROW = re.compile(r"\d+ \d+ -?\d\d?(\.\d+)? \d{9,10}")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


@dataclass(frozen=True)
class Columns:
    usual: Spellings
    required: Collection[str]
    mapped: Spellings = field(default_factory=dict)
    """The user's own, which win. None at all keeps a role from being read."""
    exports: Mapping[str, Spellings] = field(default_factory=dict)
    header: Sequence[str] = ()
    """Of a file that has none."""
    scope: str = ""
    """What `--map` puts before a role to mean this file alone, such as `items.`."""

    def merit(self, cells: Sequence[str], above: int) -> tuple[bool, int, int]:
        """The header is the first row that shows the most roles."""
        if self.header:
            return len(cells) == len(self.header), 0, -above
        plain = set(map(plain_header, cells))
        found = {role for role, headers in self._plain.items() if plain & headers}
        return found >= set(self.required), len(found), -above if found else len(cells)

    def given_header(self, path: Path, rows: Sequence[Sequence[str]]) -> Sequence[str]:
        """For a file whose `rows`, from the likeliest header on, are all data; else empty."""
        first, option = rows[0], f"--{'items-' * (self.scope == 'items.')}columns"
        if self.header and len(first) != len(self.header):
            raise InputError(
                f"{path} has {len(first)} columns, and {option} names {len(self.header)}."
            )
        if self.header:
            return self.header
        usual = {plain_header(h) for headers in self.usual.values() for h in headers}
        if usual & set(map(plain_header, first)) or is_numbering(first):
            return ()
        # MovieLens's own layout, which its numbers show.
        is_ratings = all(_RATINGS_ROW.fullmatch(" ".join(row)) for row in rows if row)
        if is_ratings and "rating" in self.usual and not self.mapped:
            return "user_id", "item_id", "rating", "timestamp"
        named = [n for n, cell in enumerate(first) if any(cell in h for h in self.mapped.values())]
        others = [row for row in rows[1:] if len(row) == len(first) and row != first]
        if any(_VALUE.fullmatch(first[n]) for n in named or range(len(first))) or any(
            row[n] == first[n] for row in others for n in named
        ):
            example = "item_id,title" if self.scope == "items." else "user_id,item_id,rating"
            raise InputError(
                f"{path} seems to have no header: its first row is {', '.join(first)[:200]}. "
                f"Name its {len(first)} columns in their order, as in {option} {example}."
            )
        return ()

    def names_an_item(self, header: str) -> bool:
        return bool({plain_header(header), _last_part(header)} & self._plain.get("item_id", set()))

    def places(self, path: Path, header: Sequence[str]) -> dict[str, int]:
        plain = set(map(plain_header, header))
        export = next((e for sign, e in self.exports.items() if plain_header(sign) in plain), {})
        spellings, found = {**self.usual, **export, **self.mapped}, {}
        for role in spellings:
            # A nested field counts by its own name too, after all the plain columns.
            tries = ((s, form) for form in (plain_header, _last_part) for s in spellings[role])
            for spelling, form in tries:
                places = _columns_called(spelling, header, form)
                if len(places) > 1 and form is plain_header:
                    unread = f" To read neither: --map {self.scope}{role}="
                    raise InputError(
                        f"{path} has {len(places)} columns called {spelling!r}. Keep one."
                        + unread * (role not in self.required)
                    )
                if len(places) == 1:
                    found[role] = places[0]
                    break
        taken = {found[role] for role in self.mapped if role in found}
        for role in (*self.required, *filter(self.mapped.get, self.mapped)):
            if role not in found:
                scope = self.scope if role in self.mapped or self.scope != "interactions." else ""
                raise InputError(
                    f"{path} has no column {(spellings[role] or [role])[0]!r}; it has "
                    f"{', '.join(header)[:300]}. Name the right one: --map {scope}{role}=COLUMN."
                )
        kept = {*self.required, *self.mapped, "title"}
        return {role: place for role, place in found.items() if role in kept or place not in taken}

    @cached_property
    def _plain(self) -> dict[str, set[str]]:
        plain = {
            role: set(map(plain_header, h)) for role, h in {**self.usual, **self.mapped}.items()
        }
        for export in self.exports.values():
            for role in export.keys() - self.mapped.keys():
                plain[role] = plain.get(role, set()) | set(map(plain_header, export[role]))
        return plain


def is_numbering(cells: Sequence[str]) -> bool:
    """The header that pandas writes for columns with no names."""
    return list(cells) == list(map(str, range(len(cells))))


def plain_header(header: str) -> str:
    """`User ID`, `userId`, `user_id` and RecBole's `user_id:token` are one name."""
    return re.sub(r"[\W_]", "", _RECBOLE_TYPE.sub("", header)).casefold()


def _last_part(header: str) -> str:
    return plain_header(header.rpartition(".")[2])


def _columns_called(name: str, header: Sequence[str], form: Callable[[str], str]) -> list[int]:
    """An exact spelling goes before any other."""
    exact = [n for n, cell in enumerate(header) if cell == name]
    return exact or [n for n, cell in enumerate(header) if form(cell) == plain_header(name)]
