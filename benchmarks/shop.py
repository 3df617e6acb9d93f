"""A generated shop's own tables, of any size. No setting was chosen on them."""

from pathlib import Path

import numpy as np
import polars as pl

_ROWS_A_USER, _USERS_AN_ITEM, _ITEMS_A_TOPIC = 10, 5, 50
_LOYALTY, _YEAR_SECONDS = 0.8, 365 * 86_400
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
            "timestamp": 1_700_000_000 + random.integers(_YEAR_SECONDS, size=len(buyers)),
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
