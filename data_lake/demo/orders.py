"""A year of the demo shop's orders, with a planted pattern for each role of product.

An order is a `user` and a `day`, and a line adds an `item`.
"""

import numpy as np
import polars as pl

from .products import TRAITS

DAYS = 365
_LEAST_VISITS, _MEAN_EXTRA_VISITS, _MEAN_EXTRA_GOODS = 3, 1.5, 0.3
# The chance that a good follows the shopper's taste in kind, material and colour.
_LOYALTY, _SECOND_KIND_SHARE = (0.9, 0.7, 0.7), 0.35
_ACCESSORY_CHANCE = 0.3
_GAP_DAYS, _RESTOCKS, _GOOD_WITH_RESTOCK_CHANCE = (21, 14, 28, 42), (4, 9), 0.5
# The year runs from December to November, so it ends as winter begins.
_PEAK_DAYS, _PEAK_CHANCE, _SEASON_SHARPNESS = {"summer": 225, "winter": 30}, 0.2, 4
_RISING_CHANCES, _RISING_DAYS = (0.002, 0.2), 10
_SIZES = [len(values) for values in TRAITS.values()]


def order_lines(users: int, products: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Oldest first. `misses` counts the traits in which a good is not to its buyer's taste."""
    roles = {role: rows for (role,), rows in products.group_by("role")}
    buyers = np.repeat(np.arange(users), _LEAST_VISITS + random.poisson(_MEAN_EXTRA_VISITS, users))
    visits = pl.DataFrame({"user": buyers, "day": random.integers(DAYS, size=len(buyers))})
    restocks = _restocks(users, roles["consumable"], random)
    sizes = 1 + random.poisson(_MEAN_EXTRA_GOODS, len(visits))
    for_goods = visits[np.repeat(np.arange(len(visits)), sizes)]
    for_goods = pl.concat([for_goods, _some(restocks, _GOOD_WITH_RESTOCK_CHANCE, random)])
    goods = _goods(for_goods, users, roles["good"], random)
    orders = pl.concat([visits, restocks.drop("item")])
    once = [goods, _accessories(goods, roles["accessory"], random)] + [
        _with_item(_some(orders, chance, random), roles[role], random)
        for role, chance in _chances(orders["day"].to_numpy()).items()
    ]
    lines = pl.concat(
        [part.drop("kind", "material", strict=False) for part in once], how="diagonal"
    )
    # Only consumables are bought again.
    lines = lines.sort("day", maintain_order=True).filter(
        pl.struct("user", "item").is_first_distinct()
    )
    return pl.concat([lines, restocks], how="diagonal").sort("day", "user", "item")


def _some(
    rows: pl.DataFrame, chance: float | np.ndarray, random: np.random.Generator
) -> pl.DataFrame:
    return rows.select("user", "day").filter(random.random(len(rows)) < chance)


def _with_item(
    rows: pl.DataFrame, products: pl.DataFrame, random: np.random.Generator
) -> pl.DataFrame:
    shares = (products["appeal"] / products["appeal"].sum()).to_numpy()
    return rows.with_columns(item=random.choice(products["item"], len(rows), p=shares))


def _restocks(users: int, consumables: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Every other shopper rebuys one consumable up to the end, within a day of a steady gap."""
    habits = _with_item(pl.DataFrame({"user": np.arange(0, users, 2)}), consumables, random)
    gaps = np.resize(_GAP_DAYS, len(habits))
    habits = habits.with_columns(gap=gaps, last=DAYS - 2 - random.integers(gaps))
    rows = habits[np.repeat(np.arange(len(habits)), random.integers(*_RESTOCKS, len(habits)))]
    due = pl.col("last") - pl.col("gap") * pl.int_range(pl.len()).over("user")
    return rows.select("user", day=due + pl.Series(random.integers(-1, 2, len(rows))), item="item")


def _goods(
    orders: pl.DataFrame, users: int, goods: pl.DataFrame, random: np.random.Generator
) -> pl.DataFrame:
    """One for each row. A shopper favours two kinds, a material and a colour."""
    buyers = orders["user"].to_numpy()
    tastes = random.integers(_SIZES, size=(users, len(_SIZES)))[buyers]
    second_kinds = random.integers(_SIZES[0], size=users)[buyers]
    is_second = random.random(len(buyers)) < _SECOND_KIND_SHARE
    tastes[:, 0] = np.where(is_second, second_kinds, tastes[:, 0])
    whims = random.integers(_SIZES, size=tastes.shape)
    wishes = np.where(random.random(tastes.shape) < _LOYALTY, tastes, whims)

    # Lay the goods along a line, alike ones together, each as long as it is appealing. A purchase
    # is a point in the wished stretch; where no good fits the wish, that is the next most alike.
    codes = (pl.col(name).cast(pl.Enum(values)).to_physical() for name, values in TRAITS.items())
    traits = goods.select(codes).to_numpy()
    sorts, wished = (np.ravel_multi_index(tuple(rows.T), _SIZES) for rows in (traits, wishes))
    order = np.argsort(sorts, kind="stable")
    edges = np.append(0, goods["appeal"].to_numpy()[order].cumsum())
    start, end = (edges[np.searchsorted(sorts[order], wished + step)] for step in (0, 1))
    places = np.searchsorted(edges, random.uniform(start, end), side="right") - 1
    bought = order[places.clip(max=len(order) - 1)]
    lines = orders.hstack(goods.select("item", "kind", "material")[bought])
    return lines.with_columns(misses=(traits[bought] != tastes).sum(1))


def _accessories(
    lines: pl.DataFrame, accessories: pl.DataFrame, random: np.random.Generator
) -> pl.DataFrame:
    """Each in the order of the good that it goes with."""
    fitting = accessories.select("item", "material", kind="goes_with")
    tempted = lines.drop("item", "misses").filter(random.random(len(lines)) < _ACCESSORY_CHANCE)
    return tempted.join(fitting, ["kind", "material"], maintain_order="left")


def _chances(days: np.ndarray) -> dict[str, np.ndarray]:
    """By role, that an order on each of these days has such an item."""
    seasons = {
        role: _PEAK_CHANCE
        * np.exp(_SEASON_SHARPNESS * (np.cos(2 * np.pi * (days - peak) / DAYS) - 1))
        for role, peak in _PEAK_DAYS.items()
    }
    usual, final = _RISING_CHANCES
    return seasons | {"rising": usual + final * np.exp((days - DAYS) / _RISING_DAYS)}
