"""A generated shop's own tables, of any size. No setting was chosen on them."""

from pathlib import Path

import numpy as np
import polars as pl

_ROWS_A_USER, _USERS_AN_ITEM, _ITEMS_A_TOPIC = 10, 5, 50
_LOYALTY, _START, _YEAR_SECONDS = 0.8, 1_700_000_000, 365 * 86_400
_WORDS = (
    "oak steel wool glass linen clay cork brass lamp kettle scarf stool brush basket clock knife "
    "small tall round folding red grey warm light"
)


def write_shop(folder: Path, users: int) -> None:
    """orders.csv and products.csv. Each user mostly keeps to one topic, which content shows."""
    random, items = np.random.default_rng(users), users // _USERS_AN_ITEM
    topics = max(1, items // _ITEMS_A_TOPIC)
    buyers = np.repeat(np.arange(users), _ROWS_A_USER)
    strays = random.random(len(buyers)) > _LOYALTY
    favourite = (topics * random.random(users) ** 2).astype(int)[buyers]
    wished = np.where(strays, random.integers(topics, size=len(buyers)), favourite)
    # A stride through the topic, so that a user buys nothing twice there.
    first = (_ITEMS_A_TOPIC * random.random(users) ** 2).astype(int)[buyers]
    places = (first + 3 * (np.arange(len(buyers)) % _ROWS_A_USER)) % _ITEMS_A_TOPIC
    pl.DataFrame(
        {
            "user_id": buyers,
            "item_id": wished + topics * places,
            "timestamp": _START + random.integers(_YEAR_SECONDS, size=len(buyers)),
        }
    ).write_csv(folder / "orders.csv")

    words, topic = _WORDS.split(), np.arange(items) % topics
    titles = np.column_stack(
        [random.choice(words, (topics, 3))[topic], random.choice(words, items)]
    )
    pl.DataFrame(
        {
            "item_id": np.arange(items),
            "title": [f"{' '.join(title)} {item}" for item, title in enumerate(titles)],
            "categories": [f"aisle {each % 30}|shelf {each}" for each in topic],
        }
    ).write_csv(folder / "products.csv")


def write_next_day(folder: Path) -> None:
    """orders-next.csv, with 1% more rows: a twentieth of the users buy twice in their topic."""
    rows, random = pl.read_csv(folder / "orders.csv"), np.random.default_rng(0)
    users = len(rows) // _ROWS_A_USER
    topics = max(1, users // _USERS_AN_ITEM // _ITEMS_A_TOPIC)
    buyers = rows.filter(pl.col("user_id") % 20 == 0)
    own = buyers.with_columns(topic=pl.col("item_id") % topics)
    own = own.filter(pl.col("topic") == pl.col("topic").mode().min().over("user_id"))
    # The stride of `write_shop` goes on.
    last = own.group_by("user_id", maintain_order=True).last()
    places = (pl.col("item_id") // topics + 3 * pl.col("step")) % _ITEMS_A_TOPIC
    new = last.join(pl.DataFrame({"step": [1, 2]}), how="cross")
    new.select(
        "user_id",
        item_id=pl.col("topic") + topics * places,
        timestamp=_START + _YEAR_SECONDS + random.integers(86_400, size=len(new)),
    ).write_csv(folder / "orders-next.csv")
