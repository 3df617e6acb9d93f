"""Texts without their HTML."""

import html

import polars as pl

from winnowrec.data_lake.sources.raw import blank_as_null

_MARKUP = r"(?is)<(script|style)\b.*?</(script|style)>|</?[a-z!][^<>]*>|\[\[VIDEOID:\w*\]\]"


def plain(texts: pl.Series) -> pl.Series:
    """Without tags and entities; null where nothing is left, or only an empty container."""
    texts = texts.str.replace_all(_MARKUP, " ")
    texts = unescaped(texts).str.replace_all(r"\s{2,}|[^\S ]", " ").replace(["{}", "[]"], None)
    return pl.select(blank_as_null(pl.lit(texts))).to_series()


def unescaped(texts: pl.Series) -> pl.Series:
    entities = texts.str.extract_all(r"&#?\w+;").explode().unique().drop_nulls()
    return texts.str.replace_many({entity: html.unescape(entity) for entity in entities})
