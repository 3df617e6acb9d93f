"""What each type of event says of a user's interest."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from winnowrec.data_lake.errors import InputError

PURCHASE, RETURN = "purchase", "return"
_KINDS = {
    PURCHASE: (1.0, "purchased, buy, bought, order, ordered, order completed, order placed, sale, "
        "transaction, paid, checkout completed, conversion"),
    "cart": (0.5, "add cart, added cart, addtocart, added, basket, add basket, add bag, checkout, "
        "begin checkout, start checkout, checkout started, initiate checkout, add payment info, "
        "add shipping info"),
    "like": (0.5, "liked, thumbs up, upvote, rate, rated, rating, review, reviewed"),
    "play": (0.5, "played, watch, watched, listen, listened, read, download"),
    "wishlist": (0.3, "add wishlist, added wishlist, wish list, fav, favorite, favourite, "
        "bookmark, save, saved"),
    "view": (0.1, "viewed, pv, pageview, page view, page viewed, detail view, detail page view, "
        "click, clicked, select"),
    "impression": (0.0, "impressions, shown, exposure, view list, list viewed, view cart, "
        "cart viewed"),
    "removal": (0.0, "remove cart, removed cart, removefromcart, removed, remove wishlist, "
        "removed wishlist"),
    "dislike": (-1.0, "disliked, thumbs down, downvote, not interested, hide"),
    RETURN: (-1.0, "returned, refund, refunded, order refunded, cancel, cancelled, canceled, "
        "cancellation, order cancelled"),
}  # fmt: skip
_FILLERS = frozenset({"item", "items", "product", "products", "content", "to", "from", "the"})
_LEAST_TARGETS, _LEAST_TARGET_SHARE = 1000, 0.01


class Meaning(NamedTuple):
    kind: str
    """Our name for the type, or its own if it is unknown."""
    weight: float | None
    """None for an unknown type that has been given none."""


class Weighed(NamedTuple):
    events: pl.DataFrame
    """With `strength`. `event` has our name for each type that is known."""
    target_strength: float
    """The least of a target."""
    notes: list[str]


def weighed(rows: pl.DataFrame, weights: Mapping[str, float]) -> Weighed:
    """`weights` are the user's own, by the file's names for the types or by ours."""
    if "event" not in rows and "quantity" not in rows and "order_id" not in rows:
        return Weighed(rows.with_columns(strength=pl.lit(1, pl.Float32)), 1, [])
    names = rows["event"].unique().drop_nulls().sort().to_list() if "event" in rows else []
    meanings = {name: meaning(name, weights) for name in names}
    kinds = {name: meant.kind for name, meant in meanings.items()}
    strengths = {name: meant.weight for name, meant in meanings.items()}
    name = pl.col("event") if "event" in rows else pl.lit(None, pl.String)
    kind = name.replace(kinds)
    typed = name.replace_strict(strengths, default=0, return_dtype=pl.Float32)
    strength = pl.when(name.is_null()).then(meaning(PURCHASE, weights).weight).otherwise(typed)
    if "order_id" in rows or "price" in rows:
        kind = kind.fill_null(PURCHASE)
    if "quantity" in rows:
        is_sale = kind.fill_null(PURCHASE) == PURCHASE
        kind = pl.when(is_sale & (pl.col("quantity") < 0)).then(pl.lit(RETURN)).otherwise(kind)
        strength = pl.when(is_sale & (pl.col("quantity") == 0)).then(0).otherwise(strength)
    strength = pl.when(kind == RETURN).then(-1).otherwise(strength.fill_null(0)).cast(pl.Float32)
    types = pl.Enum(list(dict.fromkeys([*_KINDS, *kinds.values()])))
    events = rows.with_columns(event=kind.cast(types), strength=strength)
    if "order_id" in rows:  # a column with gaps is often filled with 0
        is_real = (pl.col("event") == PURCHASE) | ~pl.col("order_id").is_in(["0", "-1"])
        events = events.with_columns(pl.when(is_real).then("order_id"))
    counts = dict(rows["event"].value_counts().rows()) if names else {}
    target = _target_strength(events["strength"])
    known = {*map(_words, names), *map(_words, _KINDS)}
    idle = [f"No event has the type {name!r}." for name in weights if _words(name) not in known]
    return Weighed(events, target, _notes(counts, strengths, target, len(rows)) + idle)


def meaning(name: str, weights: Mapping[str, float]) -> Meaning:
    """An unknown type that is weighed as a purchase is one, and so can be returned."""
    own, words = {_words(one): float(weight) for one, weight in weights.items()}, _words(name)
    kind = _KIND_OF.get(words, PURCHASE if own.get(words, 0) >= 1 else name)
    usual = own.get(_words(kind), _KINDS[kind][0]) if kind in _KINDS else None
    return Meaning(kind, own.get(words, usual))


def _words(name: str) -> frozenset[str]:
    """`AddToCart`, `add_to_cart` and `cart add` are one name."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return frozenset(words) - _FILLERS or frozenset([name])


_KIND_OF = {
    _words(n): kind for kind, (_, names) in _KINDS.items() for n in (kind, *names.split(","))
}


def _target_strength(strengths: pl.Series) -> float:
    """The strongest kinds are the targets, down to the one that makes them enough to measure."""
    counts = strengths.filter(strengths > 0).value_counts().sort("strength", descending=True)
    enough = min(_LEAST_TARGETS, _LEAST_TARGET_SHARE * int(counts["count"].sum()))
    reaching = counts.filter(pl.col("count").cum_sum() >= enough)["strength"]
    return float(reaching[0]) if len(reaching) else 1


def _notes(
    counts: Mapping[str, int], strengths: Mapping[str, float | None], target: float, rows: int
) -> list[str]:
    names = sorted(strengths, key=counts.__getitem__, reverse=True)
    known = [(name, weight) for name in names if (weight := strengths[name]) is not None]
    told = [f"{counts[n]:,} {n} ({w:g}{', a target' * (w >= target - 1e-6)})" for n, w in known]
    notes = [f"Events, with their weights: {', '.join(told)}."] if told else []
    if strange := [name for name in names if strengths[name] is None]:
        listed = ", ".join(f"{name!r} ({counts[name]:,} rows)" for name in strange[:20])
        message = (
            f"These types of event are unknown: {listed}. Give each a weight, from 1 for a "
            f"purchase to 0 for none, as in --event {shlex.quote(f'{strange[0]}=0.1')}"
        )
        if 2 * sum(counts[name] for name in strange) > rows:
            raise InputError(f"{message}. If the column is no type of event: --map event=")
        notes.append(f"{message}. Until then they are not learned from.")
    return notes
