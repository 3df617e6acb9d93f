"""Simple rules find each pattern that is planted in the demo shop, in its tables as read."""

import polars as pl
import pytest

from winnowrec.data_lake.demo import FILES
from winnowrec.data_lake.demo.products import ACCESSORIES
from winnowrec.data_lake.demo.shop import write_shop
from winnowrec.data_lake.records.datasets import Dataset
from winnowrec.data_lake.storage.files import file_digest
from winnowrec.data_lake.storage.store import Lake

TIME = pl.col("timestamp")


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_shop(folder, 1500, images=False)
    raw = Dataset(**FILES | {"images": None}).source(folder, Lake.of(folder)).read()
    assert raw.rejected.is_empty()
    phrase = pl.col("description").str.extract("A generated (.*)[.]")
    items = raw.items.select("item_id", phrase=phrase)
    return raw.interactions.join(items, "item_id", maintain_order="left")


@pytest.mark.parametrize(("users", "items"), [(1, 6), (50, 20)])
def test_the_demo_shop_repeats_and_takes_a_size(tmp_path, users, items):
    for name in ("first", "again"):
        write_shop(tmp_path / name, users)
    first, again = (
        [file_digest(f) for f in sorted((tmp_path / n).rglob("*.*"))] for n in ("first", "again")
    )
    assert first == again
    found = Dataset(**FILES).source(tmp_path / "first", Lake.of(tmp_path))
    assert found.read().interactions["user_id"].n_unique() == users
    assert len(list(found.images.iterdir())) == items


def test_a_good_is_most_often_ordered_with_its_accessory(lines):
    pairs = lines.join(lines, "order_id").filter(pl.col("item_id") != pl.col("item_id_right"))
    commonest = pairs.group_by("phrase", "item_id_right", "phrase_right").len().sort("len")
    partners = dict(commonest.select("phrase", "phrase_right").rows())
    for kind, accessory in ACCESSORIES.items():
        assert partners[f"bamboo {kind}"] == f"bamboo {accessory}"


def test_half_of_the_shoppers_rebuy_at_a_steady_gap_and_the_first_every_three_weeks(lines):
    gaps = lines.group_by("user_id", "item_id").agg(gap=TIME.diff().drop_nulls().dt.total_days())
    gaps = gaps.explode("gap").drop_nulls().group_by("user_id")
    habits = gaps.agg(usual=pl.median("gap"), spread=pl.max("gap") - pl.min("gap")).sort("user_id")
    assert (len(habits), habits["spread"].max()) == (750, 4)
    assert habits.row(0)[:2] == ("SHOPPER000000", pytest.approx(21, abs=2))


def test_seasonal_items_sell_in_their_season(lines):
    for phrase, months in (("parasol", [6, 7, 8]), ("scarf", [11, 12, 1, 2])):
        assert lines.filter(phrase=phrase)["timestamp"].dt.month().is_in(months).mean() > 0.75


def test_the_puzzles_have_gained_most_in_the_last_two_weeks(lines):
    age = (TIME.max() - TIME).dt.total_days()
    counts = lines.with_columns(age=age).group_by("item_id", "phrase")
    recent, before = ((pl.col("age") // 14 == n).sum() for n in (0, 2))
    fastest = counts.agg(growth=recent / (before + 5)).top_k(3, by="growth")
    assert fastest["phrase"].to_list() == ["star puzzle"] * 3


def test_variants_differ_in_colour_alone(tmp_path):
    write_shop(tmp_path, 500, images=False)
    variants = pl.read_csv(tmp_path / FILES["items"]).drop_nulls("group_id")
    assert len(variants) > 100
    assert variants.n_unique(["group_id", "colour"]) == len(variants)
    alike = variants.n_unique(["group_id", "description", "brand", "price"])
    assert alike == variants["group_id"].n_unique() <= len(variants) / 2
