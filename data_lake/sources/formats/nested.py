"""Flatten a table whose rows hold records, lists of records, or numbered groups of columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import polars as pl

Batch = tuple[pl.DataFrame, pl.Series]
"""Rows, and the line of each."""

_NUMBERED = re.compile(r"(Product Item) (\d+)( .+)", re.IGNORECASE)
_LINE = "\0line"


def flattened(batch: Batch, names_an_item: Callable[[str], bool]) -> Batch:
    """A record's fields become columns such as `properties.sku`. The first list of records that
    name an item gives a row for each."""
    table, is_exploded = batch[0].with_columns(batch[1].alias(_LINE)), False
    while True:
        schema = table.schema
        if records := [name for name, kind in schema.items() if isinstance(kind, pl.Struct)]:
            table = table.unnest(records, separator=".")
        elif not is_exploded and (
            lists := [n for n in schema if _lists(schema[n], n, names_an_item)]
        ):
            table, is_exploded = table.explode(lists[0], empty_as_null=True), True
        else:
            return table.drop(_LINE), table[_LINE]


def _lists(kind: pl.DataType, name: str, names_an_item: Callable[[str], bool]) -> bool:
    if not isinstance(kind, pl.List) or not isinstance(kind.inner, pl.Struct):
        return False
    return any(names_an_item(f"{name}.{field.name}") for field in kind.inner.fields)


def stacking(header: Sequence[str]) -> tuple[list[str], Callable[[Batch], Batch]]:
    """For an export with an order's lines side by side, as `Product Item 2 SKU`: the header
    without the numbers, and what makes a row of each line."""
    shared, lines = [], defaultdict[str, dict[str, int]](dict)
    for place, name in enumerate(header):
        if found := _NUMBERED.fullmatch(name):
            lines[found[2]][found[1] + found[3]] = place
        else:
            shared.append(place)
    names = [
        name for name in next(iter(lines.values()), {}) if all(name in v for v in lines.values())
    ]

    def stack(batch: Batch) -> Batch:
        table, parts = batch[0].with_columns(batch[1].alias(_LINE)), []
        for line in lines.values():
            own = [line[name] for name in names]
            columns = (pl.nth(place).alias(str(n)) for n, place in enumerate([*shared, *own]))
            is_filled = pl.any_horizontal(pl.nth(own).cast(pl.String).fill_null("") != "")
            parts.append(table.filter(is_filled).select(*columns, _LINE))
        stacked = pl.concat(parts, how="vertical_relaxed").sort(_LINE, maintain_order=True)
        return stacked.drop(_LINE), stacked[_LINE]

    return [*(header[place] for place in shared), *names], stack if names else lambda batch: batch
