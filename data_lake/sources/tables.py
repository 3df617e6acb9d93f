"""A shop's own tables: interactions, perhaps items, perhaps a folder of images."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from winnowrec.data_lake.errors import InputError, unknown
from winnowrec.data_lake.records.stage_records import ParsedFile
from winnowrec.data_lake.storage.store import Artifact

from .formats import cells
from .formats.blocks import reading
from .formats.table_file import Spellings, TableFile, plain_header
from .headers import INTERACTION_HEADERS, ITEM_HEADERS
from .intake import Intake, Screen
from .raw import INTERACTIONS, ITEMS, Source, completed, conform, tidy_names


class TablesSource(Source):
    """Each file is parsed on its own by `parse`, so that a new one costs only itself."""

    kind = "tables"
    is_dump = False

    def __init__(
        self,
        interactions: Mapping[str, Path],
        items: Mapping[str, Path],
        images: Path | None,
        columns: Mapping[str, str],
    ) -> None:
        """Files are by name, and `items` has at most one. `columns` has their own headers."""
        known = INTERACTION_HEADERS.keys() | ITEM_HEADERS.keys()
        for name in columns.keys() - known:
            raise unknown("column", name, known, "Write --map OURS=YOURS.")
        for name in set() if items else columns.keys() - INTERACTION_HEADERS.keys():
            raise InputError(f"{name} is a column of the items file. Give one with --items.")
        self.tables = {"interactions": dict(interactions), "items": dict(items)}
        super().__init__({role: [*of.values()][-1] for role, of in self.tables.items() if of})
        self.images, self.columns = images, columns
        self.parsed: dict[str, list[Artifact]] | None = None
        """Stored results of `parse`, by role, to be read in place of the files."""

    def parse(self, role: str, path: Path, intake: Intake) -> pl.DataFrame:
        if role == "items":
            return _read_items(intake.screen(path), self.columns)
        rows = read_interactions(intake, path, self.columns).drop("line")
        return self.forgotten.without(completed(rows, INTERACTIONS), intake)

    def interactions(self, intake: Intake) -> Iterator[pl.DataFrame]:
        yield from self._tables("interactions", intake)
        self._require_the_same_ids(intake)

    def items(self, intake: Intake, sold: pl.Series | None) -> pl.DataFrame:
        for items in self._tables("items", intake):
            self._require_the_same_ids(intake)
            if sold is not None and not items["item_id"].is_in(sold.implode()).any():
                raise InputError(
                    f"No item of {self.files['items']} has an interaction; the interactions have "
                    f"ids such as {sold.min()!r}. Check that both files spell ids alike."
                )
            return items
        return ITEMS.to_frame()

    def _require_the_same_ids(self, intake: Intake) -> None:
        """Numbers of one file's `sku` could match the other's `product_id` by chance."""
        if "item_id" in self.columns:
            return
        used = {plain_header(s.item_header): s for s in intake.screens if s.item_header}
        used.pop("id", None)  # among interactions it numbers the rows
        for screen in intake.screens:
            for column in screen.unread_columns:
                if other := used.get(plain_header(column)):
                    raise InputError(
                        f"{other.path.name} names items by {column}, but {screen.path.name} would "
                        f"be read by {screen.item_header}. Choose one: --map item_id={column}"
                    )

    def _tables(self, role: str, intake: Intake) -> Iterator[pl.DataFrame]:
        if self.parsed is None:
            yield from (self.parse(role, path, intake) for path in self.tables[role].values())
            return
        for stored in self.parsed[role]:
            record, rows = ParsedFile.of(stored), stored.scan("rows")
            screen = Screen(Path(record.file), record.rows_seen, stored.read("faults"))
            screen.item_header, screen.unread_columns = record.item_header, record.unread_columns
            intake.screens.append(screen)
            intake.has_text |= record.has_text
            yield (rows if intake.wants_text else rows.drop("text", strict=False)).collect()


def _read_items(screen: Screen, columns: Mapping[str, str]) -> pl.DataFrame:
    items = cells.parsed(screen, _table(screen, ITEM_HEADERS, columns, "item_id").read())
    with reading(screen.path):
        for column in {"categories", "image"} & set(items.columns):
            names = pl.col(column)
            if not isinstance(items.schema[column], pl.List):
                names = names.cast(pl.String).str.split("|")
            items = items.with_columns(tidy_names(names))
        return conform(items, ITEMS)


def read_interactions(intake: Intake, path: Path, columns: Mapping[str, str]) -> pl.DataFrame:
    """All at once, since only a whole column shows how its dates are written."""
    screen = intake.screen(path)
    batches = _table(screen, INTERACTION_HEADERS, columns, "user_id", "item_id").batches()
    return cells.parsed(screen, pl.concat(map(intake.noting_text, batches)))


def _table(screen: Screen, headers: Spellings, columns: Mapping[str, str], *ids: str) -> TableFile:
    """A mapped column must be there. The two files may spell item_id differently."""
    mapped = {name: header for name, header in columns.items() if name in headers}
    spellings = {**headers, **{name: [header] for name, header in mapped.items()}}
    if "item_id" in mapped:
        # In a database's export, the interactions' own `id` numbers the rows.
        names_rows = "user_id" in ids and mapped["item_id"].lower() == "id"
        usual = headers["item_id"]
        spellings["item_id"] = [*usual, "id"] if names_rows else [mapped["item_id"], "item_id"]
    return TableFile(screen, spellings, [*ids, *mapped])
