"""The demo shop's catalogue: goods in several colours, and what is bought around them."""

import numpy as np
import polars as pl

from .drawing import COLOURS

ACCESSORIES = {
    "mug": "coaster", "lamp": "lampshade", "shirt": "button set", "boot": "shoehorn",
    "tent": "peg set", "bottle": "brush", "kite": "reel", "chair": "footstool",
}  # fmt: skip
"""By the kind of good that each goes with."""
MATERIALS = ["bamboo", "steel", "canvas", "recycled"]
TRAITS = {"kind": list(ACCESSORIES), "material": MATERIALS, "colour": list(COLOURS)}
"""What a shopper's taste in goods is about."""

# Each role's share of the items, outline, department and kinds. Goods are the rest.
_EXTRAS = {
    "consumable": (0.05, "jar", "Refills", ["coffee", "tea", "soap", "cat food", "shampoo"]),
    "summer": (0.03, "parasol", "Summer", ["parasol"]),
    "winter": (0.03, "scarf", "Winter", ["scarf"]),
    "rising": (0.005, "star", "Puzzles", ["star puzzle"]),
}
_ACCESSORY_SHARE = 0.055
_MOST_VARIANTS = 3
_STYLES = ["Classic", "Compact", "Everyday", "Deluxe", "Travel", "Studio", "Nordic"]
_BRANDS = ["Alderwick", "Brindlemoor", "Corvane", "Dunmere", "Elsworthy"]


def products(count: int, random: np.random.Generator) -> pl.DataFrame:
    """About `count` items, and at least one of each `role`. `item` numbers them."""
    extras = [_extras(role, count, random) for role in _EXTRAS]
    accessories = min(max(1, round(_ACCESSORY_SHARE * count)), len(ACCESSORIES) * len(MATERIALS))
    goods = _goods(max(1, count - accessories - sum(map(len, extras))), random)
    rows = pl.concat([goods, _accessories(goods).head(accessories), *extras], how="diagonal")
    rows = rows.with_row_index("item").with_columns(
        pl.col("colour").fill_null(pl.Series(random.choice(TRAITS["colour"], len(rows)))),
        group=pl.coalesce("group", "item"),
        appeal=random.lognormal(0, 0.5, len(rows)),
    )
    return _described(rows, random)


def numbered(prefix: str, number: str) -> pl.Expr:
    return prefix + pl.col(number).cast(pl.String).str.zfill(6)


def _goods(count: int, random: np.random.Generator) -> pl.DataFrame:
    """The variants of a group differ only in colour."""
    sizes = random.integers(1, _MOST_VARIANTS + 1, count)
    groups = np.repeat(np.arange(count), sizes)[:count]
    shades = random.integers(len(COLOURS), size=count)[groups] + np.arange(count)
    return pl.DataFrame(
        {
            "role": "good",
            "group": groups,
            "kind": random.choice(TRAITS["kind"], count)[groups],
            "material": random.choice(MATERIALS, count)[groups],
            "colour": np.take(TRAITS["colour"], shades, mode="wrap"),
        }
    ).with_columns(outline="kind", department=pl.format("{}s", "kind").str.to_titlecase())


def _accessories(goods: pl.DataFrame) -> pl.DataFrame:
    """One for each kind and material of good."""
    sorts = goods.select("kind", "material").unique(maintain_order=True)
    return sorts.with_columns(
        pl.col("kind").replace_strict(ACCESSORIES),
        goes_with="kind",
        role=pl.lit("accessory"),
        outline=pl.lit("tag"),
        department=pl.lit("Accessories"),
    )


def _extras(role: str, count: int, random: np.random.Generator) -> pl.DataFrame:
    share, outline, department, kinds = _EXTRAS[role]
    drawn = random.choice(kinds, max(1, round(share * count)))
    return pl.DataFrame({"role": role, "kind": drawn, "outline": outline, "department": department})


def _described(rows: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """No text names a colour, so that only a model that reads images can know it."""

    def of_group(values: np.ndarray) -> pl.Expr:
        return pl.lit(pl.Series(values)).gather("group")

    count, has_variants = len(rows), pl.len().over("group") > 1
    variant = pl.when(has_variants).then(pl.col("item").rank("ordinal").over("group"))
    number = pl.concat_str("group", variant, separator="/", ignore_nulls=True)
    phrase = pl.concat_str("material", "kind", separator=" ", ignore_nulls=True)
    return rows.with_columns(
        item_id=numbered("DEMO", "item"),
        group_id=pl.when(has_variants).then(numbered("GROUP", "group")),
        title=pl.format("{} {} no. {}", of_group(random.choice(_STYLES, count)), phrase, number),
        description=pl.format("A generated {}.", phrase),
        brand=of_group(random.choice(_BRANDS, count)),
        categories=pl.format("Generated demo|{}", "department"),
        price=of_group(random.integers(4, 60, count) + 0.5),
        phrase=phrase,
    )
