"""Find the wanted columns in a CSV, Excel, Parquet or JSON Lines file, however it was saved."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from zipfile import ZipFile

import fastexcel
import polars as pl

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.intake import Screen
from winnowrec.data_lake.sources.limits import require_expansion_within_limit
from winnowrec.data_lake.sources.raw import blank_as_null

from .blocks import first_lines, kind_of, reading
from .json_lines import json_batches
from .separated import cells_in, separated_batches

Spellings = Mapping[str, Sequence[str]]
"""For each wanted column, the headers that may stand for it, best first."""
Batches = Iterable[tuple[pl.DataFrame, pl.Series]]

JSON_KINDS = (".json", ".jsonl", ".ndjson")
SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES, _LONGEST_HEADER = 50, 100_000
_UNREAD = (".xls", ".ods", ".numbers", ".7z", ".rar", ".zst")
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip or Excel",
    b"PAR1": "a Parquet",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8": "an image",
}


@dataclass(frozen=True)
class TableFile:
    screen: Screen
    spellings: Spellings
    required: Collection[str]

    def read(self) -> pl.DataFrame:
        return pl.concat(self.batches(), how="vertical_relaxed")

    def batches(self) -> Iterator[pl.DataFrame]:
        """The columns found, under their wanted names, and `line`. Empty rows are passed over."""
        screen, is_empty = self.screen, True
        with reading(screen.path):
            header, batches = self._opened()
            places = self._places(header)
            read, screen.read_columns = set(places.values()), list(places)
            screen.item_header = header[places["item_id"]] if "item_id" in places else None
            screen.unread_columns = [h for n, h in enumerate(header) if h and n not in read]
            for table, lines in batches:
                table = table.with_columns(blank_as_null(pl.col(pl.String)))
                filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
                screen.rows_seen -= len(table) - int(filled.sum())
                rows = table.select(pl.nth(place).alias(name) for name, place in places.items())
                rows, is_empty = rows.with_columns(line=lines).filter(filled), False
                screen.require_filled(rows, *(n for n in self.required if n.endswith("id")))
                yield rows
        if is_empty:
            yield pl.DataFrame(schema=dict.fromkeys(places, pl.String) | {"line": pl.Int64})

    def _opened(self) -> tuple[Sequence[str], Batches]:
        path, kind = self.screen.path, kind_of(self.screen.path)
        if kind in _UNREAD:
            raise InputError(f"{path} is a {kind} file. Save it as CSV, .xlsx or Parquet.")
        if kind in (".xlsx", ".xlsm"):
            return self._sheet()
        if kind in (".parquet", ".pq"):
            table = pl.read_parquet(path, glob=False)
            return table.columns, self._whole(table, 1)
        if kind in JSON_KINDS:
            if not (found := list(json_batches(self.screen))):
                raise InputError(f"{path} is empty.")
            tables, lines = zip(*found, strict=True)
            table = pl.concat(tables, how="diagonal_relaxed")
            return table.columns, [(table, pl.concat(lines))]
        return self._separated()

    def _separated(self) -> tuple[Sequence[str], Batches]:
        path = self.screen.path
        start = first_lines(path, _HEADER_WITHIN_LINES)
        if not any(line.strip() for line in start):
            raise InputError(f"{path} is empty.")
        for signature, kind in _OTHER_KINDS.items():
            if start[0].startswith(signature):
                raise InputError(f"{path} is {kind} file, not text. Check its name and its suffix.")
        lines = [line.decode()[:_LONGEST_HEADER].replace("\r", "") for line in start]
        options = {(n, s): cells_in(line, s) for n, line in enumerate(lines) for s in SEPARATORS}
        above, separator = max(options, key=lambda place: self._merit(options[place], place[0]))
        header = options[above, separator]
        return header, separated_batches(self.screen, separator, len(header), above + 1)

    def _sheet(self) -> tuple[Sequence[str], Batches]:
        path = self.screen.path
        with ZipFile(path) as parts:
            require_expansion_within_limit(path, sum(part.file_size for part in parts.infolist()))
        book, options = fastexcel.read_excel(path), []
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            top = sheet.head(_HEADER_WITHIN_LINES).fill_null("").rows()
            if headers := [(self._merit(row, n), n, row) for n, row in enumerate(top)]:
                options.append((*max(headers), name, sheet))
        if not options:
            raise InputError(f"{path} is empty.")
        merit, above, header, _, sheet = max(options, key=lambda option: option[0])
        alike = [name for other, _, _, name, _ in options if other[:2] == merit[:2]]
        if merit[0] and len(alike) > 1:
            raise InputError(
                f"In {path}, the sheets {' and '.join(alike)} have these columns. Keep one."
            )
        return header, self._whole(sheet.slice(above + 1), above + 2)

    def _whole(self, table: pl.DataFrame, first: int) -> Batches:
        self.screen.rows_seen += len(table)
        return [(table, pl.int_range(first, first + len(table), eager=True))]

    def _merit(self, cells: Sequence[str], above: int) -> tuple[bool, int, int]:
        """The header is the first row that shows the most wanted columns."""
        plain = set(map(plain_header, cells))
        found = {name for name, headers in self._plain_spellings.items() if plain & headers}
        return found >= set(self.required), len(found), -above if found else len(cells)

    @cached_property
    def _plain_spellings(self) -> dict[str, set[str]]:
        return {name: set(map(plain_header, headers)) for name, headers in self.spellings.items()}

    def _places(self, header: Sequence[str]) -> dict[str, int]:
        path, found = self.screen.path, {}
        for name, spellings in self.spellings.items():
            for spelling in spellings:
                if len(places := _columns_called(spelling, header)) > 1:
                    raise InputError(
                        f"{path} has {len(places)} columns called {spelling!r}. Keep one."
                    )
                if places:
                    found[name] = places[0]
                    break
        for name in (name for name in self.required if name not in found):
            raise InputError(
                f"{path} has no column {self.spellings[name][0]!r}; it has "
                f"{', '.join(header)[:300]}. Name the right one: --map {name}=COLUMN."
            )
        return found


def _columns_called(name: str, header: Sequence[str]) -> list[int]:
    """An exact spelling goes before any other."""
    exact = [n for n, cell in enumerate(header) if cell == name]
    return exact or [n for n, cell in enumerate(header) if plain_header(cell) == plain_header(name)]


def plain_header(header: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", header).casefold()
