"""Numbers and missing values as people write them."""

import polars as pl

NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n"]


def as_texts(column: pl.Series) -> pl.Series:
    """Null where a cell has a word for nothing."""
    texts = column.cast(pl.String)
    short = texts.filter(texts.str.len_bytes() <= max(map(len, NO_VALUE))).unique()
    words = short.filter(short.str.to_lowercase().is_in(NO_VALUE))
    return texts.replace(words, None) if len(words) else texts


def as_numbers(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells that say anything, and those of them that are numbers."""
    texts = column.cast(pl.String)
    values = texts.cast(pl.Float64, strict=False)
    if values.is_finite().sum() == texts.count():
        return texts, values
    texts = as_texts(texts)
    # A comma before three digits may be a thousands mark, so it is no decimal comma.
    pointed = texts.str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$", "${1}.${2}")
    values = pointed.cast(pl.Float64, strict=False)
    return texts, values.set(values.is_finite().not_().fill_null(False), None)


def as_amounts(column: pl.Series) -> pl.Series:
    """Quantities and prices, such as `1,200`, `12-`, `$1,299.50` and `1.299,50 €`; else null."""
    texts = column.cast(pl.String)
    values = texts.cast(pl.Float64, strict=False)
    if values.count() < texts.count():
        text = pl.first().str.normalize("NFKC").str.replace_all(r"[\s']", "")
        digits = text.str.extract(
            r"^[^#\d]*?((?:\B\.)?\d[\d.,]*)"
        )  # not of a spreadsheet's #DIV/0!
        has_point = digits.str.contains(r"^[1-9]\d{0,2}(,\d{3})+(\.\d*)?$|^\d*(\.\d*)?$")
        has_point &= ~text.str.contains(r"^[1-9]\d{0,2}\.\d{3}€$")
        pointed = digits.str.replace_all(".", "", literal=True).str.replace(",", ".")
        plain = pl.when(has_point).then(digits.str.replace_all(",", "")).otherwise(pointed)
        sign = 1 - 2 * text.str.contains(r"^\D*[-−(]|-$")
        written = texts.to_frame().select(sign * plain.cast(pl.Float64, strict=False))
        values = values.fill_null(written.to_series())
    return values.set(values.is_finite().not_().fill_null(False), None)
