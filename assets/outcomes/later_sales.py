"""Which publication each sale came after, and where its lists had ranked the item."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import polars as pl

from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.records.publications import Publication
from winnowrec.data_lake.storage.store import Artifact

from .archives import CHAMPIONS_LISTS, RIVALS

COLUMNS = pl.Schema(
    {
        "publication": pl.Int32(),
        **dict.fromkeys(("kind", "user_id", "item_id"), pl.String()),
        "timestamp": pl.Datetime("us"),
        **dict.fromkeys(("rank", *(f"{rival}_rank" for rival in RIVALS)), pl.Int32()),
    }
)
_PAIR, _TIME = ["user_id", "item_id"], pl.col("timestamp")
_PUBLICATION = pl.Schema(
    {"number": pl.Int32(), "published_at": pl.Datetime("us"), "rows_until": pl.Datetime("us")}
)


def attributed(sales: pl.DataFrame, publications: Sequence[Publication]) -> pl.DataFrame:
    """The sales that some lists did not know, with their `publication` and whether `is_new`.

    That is the one that was serving at the time. Before the first, as when history is replayed,
    it is the last that had only older rows.
    """
    made = pl.DataFrame(
        [one.model_dump(include=set(_PUBLICATION)) for one in publications], _PUBLICATION
    )
    # A champion may go on from the one before, and so know rows that have since been taken out.
    made = made.with_columns(pl.col("rows_until").cum_max())
    sales = sales.drop_nulls(["user_id", "timestamp"])
    # Sales with only a date are taken as of midday, or the night's lists would miss their day.
    is_midnight = _TIME.dt.truncate("1d") == _TIME
    is_dated = is_midnight & (is_midnight.mean() > 0.5)
    moment = pl.when(is_dated).then(_TIME + timedelta(hours=12)).otherwise(_TIME)
    sales = sales.with_columns(moment=moment, first=_TIME.min().over(_PAIR)).sort("moment")
    serving = made.select(serving="number", moment="published_at").sort("moment", "serving")
    older = made.drop_nulls("rows_until").select(older="number", timestamp="rows_until")
    sales = sales.join_asof(serving, on="moment")
    sales = sales.sort("timestamp").join_asof(older, on="timestamp", allow_exact_matches=False)
    sales = sales.with_columns(number=pl.coalesce("serving", "older")).join(made, "number")
    # A live event may be later than the midnight that stands for that day's orders.
    until = pl.col("rows_until")
    is_after_live = (until > _TIME) & (until < pl.col("moment"))
    return sales.filter((until < _TIME) | is_after_live).select(
        *(*_PAIR, "timestamp", "order_id"),
        publication="number",
        is_new=(pl.col("first") > until) | (is_after_live & (pl.col("first") == _TIME)),
    )


def ranked(sales: pl.DataFrame, archives: Mapping[int, Artifact]) -> pl.DataFrame:
    """`archives` are of one term, by publication. A user's item counts once, when first bought."""
    parts = [
        _ranked(sales.filter(publication=number), archive)
        for number, archive in archives.items()
        if number in sales["publication"]
    ]
    rows = pl.concat([COLUMNS.to_frame(), *parts]).sort("kind", *_PAIR, "timestamp")
    return rows.unique(["kind", *_PAIR], keep="first", maintain_order=True)


def _ranked(sales: pl.DataFrame, archive: Artifact) -> pl.DataFrame:
    known = archive.scan("known")
    rows = sales.lazy()
    for time in (_TIME, _TIME.dt.truncate("1d")):  # a live purchase may be exported with its date
        rows = rows.join(known.with_columns(time), [*_PAIR, "timestamp"], "anti")
    rows = rows.join(known, ["user_id", "order_id"], "anti").join(archive.scan("users"), "user_id")
    rows = rows.filter(pl.col("is_new") | (pl.col("kind") != Kind.NEW))
    lists = {"rank": archive.scan(CHAMPIONS_LISTS)}
    lists |= {f"{rival}_rank": archive.scan("rivals").filter(rival=rival) for rival in RIVALS}
    are_buyers = pl.col("user_id").is_in(sales["user_id"].unique().implode())
    for column, listed in lists.items():
        ranks = listed.filter(are_buyers).select("kind", *_PAIR, pl.col("rank").alias(column))
        rows = rows.join(ranks, ["kind", *_PAIR], "left")
    return rows.select(COLUMNS.names()).collect()
