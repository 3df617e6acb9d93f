"""Which items are variants of one product, in another colour or size."""

import polars as pl

from winnowrec.data_lake.sources.raw import completed

_COLOURS = (
    "aqua beige black blue bronze brown burgundy charcoal chocolate coral cream crimson fuchsia "
    "gold golden gray green grey indigo ivory khaki lilac magenta maroon mauve mint multicolor "
    "multicolour navy orange pink purple red silver taupe teal turquoise violet white yellow"
)
_SHADES = "baby bright dark deep hot light off olive pale pastel rose royal sky"
_SIZES = "x*s m x*l [2-6]xl small medium med large lrg mini"
_UNITS = "mm cm m in inch ml cl l oz g kg lb lbs"


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# A shade is a colour word only before a colour: a rose teacup and a T-light keep theirs.
_OF_A_VARIANT = (
    rf"\b(?:(?:{_any_of(_SHADES)}[ -])?{_any_of(_COLOURS)}|(?:(?:extra|x+)[ -])?{_any_of(_SIZES)}"
    rf"|\d+(?:[.,]\d+)? ?{_any_of(_UNITS)}|size:?(?: \d+(?:[.,]\d+)?)?|and)\b"
)


def family_numbers(items: pl.DataFrame) -> pl.Series:
    """From 0, or -1 for an item with no variant. By `group_id`, or else by the title."""
    title = pl.col("title").str.to_lowercase().str.replace_all(_OF_A_VARIANT, " ")
    words = title.str.extract_all(r"\w+").list.sort().list.join(" ").replace("", None)
    key = pl.coalesce("#" + pl.col("group_id"), words)
    keys = completed(items, pl.Schema({"group_id": pl.String})).select(key=key)
    shared = pl.when(pl.col("key").is_duplicated()).then("key")
    return keys.select(shared.rank("dense").cast(pl.Int64).fill_null(0) - 1).to_series()
