import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from winnowrec.models.recommenders import registry
from winnowrec.models.recommenders.base import Recommender
from winnowrec.models.settings import Settings
from winnowrec.pipelines import api

KINDS, ITEMS = 3, 30
CHEAP = {"model": "item_knn"}
YEARS = pl.DataFrame({"item_id": [1, 2], "year": [1999, 2001], "x": [0.5, 0.1]})


def ratings():
    """Each user has 7 of the 10 items of their own kind, which is the id modulo 3."""
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "user_id": user,
            "item_id": int(KINDS * item + user % KINDS),
            "timestamp": datetime(2024, 1, 1) + timedelta(day),
        }
        for user in range(1, 46)
        for day, item in enumerate(random.permutation(ITEMS // KINDS)[:7])
    )


def vectors():
    noise = np.random.default_rng(0).normal(0, 0.1, (ITEMS, KINDS))
    return range(ITEMS), np.eye(KINDS)[np.arange(ITEMS) % KINDS] + noise


@pytest.fixture(scope="module")
def model():
    return api.fit(ratings(), **CHEAP)


class ByNumber(Recommender):
    class Config(Settings):
        sign: int = 1

    config_type = Config

    def scorer(self):
        numbers = torch.arange(self.data.items, device=self.data.device) * float(self.config.sign)
        return lambda users: numbers.repeat(len(users), 1)


@pytest.mark.parametrize("name", registry.registered())
def test_every_model_lists_is_evaluated_and_is_saved(name, tmp_path):
    train, _, test = api.split(ratings(), "leave-last-out")
    model = api.fit(
        train, None, name, {"epochs": 1}, vectors={"text": vectors(), "image": vectors()}
    )
    lists, alike = model.recommend(k=3), model.similar([4, 5], k=2)
    assert len(lists) == 45 * 3
    assert lists.join(train, ["user_id", "item_id"]).is_empty()
    assert alike["for_item_id"].to_list() == [4, 4, 5, 5]
    assert (alike["item_id"] != alike["for_item_id"]).all()
    found = model.evaluate(test, k=3)
    assert found["recall@3"] == pytest.approx(len(lists.join(test, ["user_id", "item_id"])) / 45)
    model.save(tmp_path / "model")
    assert_frame_equal(api.load(tmp_path / "model").recommend(k=3), lists)


def test_without_validation_the_same_epochs_give_the_same_lists(tmp_path):
    given = ratings(), None, "winnow", {"epochs": 1}
    once = api.fit(*given, validate=False)
    once.save(tmp_path / "model")
    assert_frame_equal(api.load(tmp_path / "model").recommend(), api.fit(*given).recommend())
    assert "not validated" in repr(once)
    with pytest.raises(api.InputError, match="validate=False"):
        _ = once.valid_score


@pytest.mark.parametrize(
    ("name", "settings", "left"),
    [
        ("winnow", {}, "epochs"),
        ("recent_bestsellers", {}, "sales_half_life_days"),
        ("blend", {"epochs": 1}, "what it fits"),
    ],
)
def test_what_only_validation_could_choose_is_not_guessed(name, settings, left):
    with pytest.raises(api.InputError, match=f"needs validation for {left}"):
        api.fit(ratings(), None, name, settings, validate=False)


def test_lists_are_of_the_users_own_kind_in_the_order_asked(model):
    lists = model.recommend([5, 1], k=3)
    assert lists.columns == ["user_id", "rank", "item_id", "score"]
    assert lists["user_id"].to_list() == [5, 5, 5, 1, 1, 1]
    assert (lists["item_id"] % KINDS == lists["user_id"] % KINDS).all()
    assert_frame_equal(lists.tail(3), model.recommend(k=3).filter(user_id=1))
    assert_frame_equal(model.recommend(np.int32(1), k=np.int64(3)), lists.tail(3))
    assert set(model.similar(4, k=9)["item_id"]) == set(range(1, ITEMS, KINDS)) - {4}
    assert set(model.recommend(items=[0, 3], k=8)["item_id"]) == set(range(6, ITEMS, KINDS))


def test_similar_items_of_a_model_without_baskets_are_those_that_it_learned_to_be_alike():
    alike = api.fit(ratings(), model="lightgcn").similar(k=3)
    assert (alike["item_id"] % KINDS == alike["for_item_id"] % KINDS).mean() > 0.95


@pytest.mark.parametrize(
    "given",
    [pl.DataFrame.lazy, pl.DataFrame.to_arrow, lambda f: f.to_pandas().set_index("user_id")],
)
def test_any_kind_of_frame_gives_the_same_lists(model, given):
    assert_frame_equal(api.fit(given(ratings()), **CHEAP).recommend(), model.recommend())


@pytest.mark.parametrize(
    "own",
    [
        pl.all().cast(pl.UInt8),
        pl.all().cast(pl.Float64),
        pl.all().cast(pl.String).cast(pl.Categorical),
        pl.all().cast(pl.String).str.zfill(3),
        pl.all().cast(pl.String) + " ",
        pl.all() + 2**60,
    ],
)
def test_ids_come_back_as_they_went_in(own, tmp_path):
    frame = ratings().with_columns(ratings().select("user_id", "item_id").select(own))
    api.fit(frame, **CHEAP).save(tmp_path / "model")
    lists = api.load(tmp_path / "model").recommend(frame["user_id"][:1])
    for name in ("user_id", "item_id"):
        assert lists[name].dtype == frame[name].dtype
        assert set(lists[name]) <= set(frame[name])


def test_ids_that_the_first_type_cannot_hold_are_all_text():
    items = pl.DataFrame({"item_id": [*map(str, range(ITEMS)), "new"]})
    assert "new" in api.fit(ratings(), items, **CHEAP).recommend(1, k=40)["item_id"]


def test_a_class_of_ones_own_needs_no_package(tmp_path):
    model = api.fit(ratings(), model=ByNumber, settings={"sign": -1})
    assert model.recommend(2, k=3)["item_id"].to_list() == [0, 1, 10]  # in the order of text
    assert len(model.similar(1, k=2)) == 2
    model.save(tmp_path / "model")
    with pytest.raises(api.InputError, match="model=ByNumber"):
        api.load(tmp_path / "model")
    assert_frame_equal(api.load(tmp_path / "model", ByNumber).recommend(), model.recommend())


def test_an_unknown_item_is_a_miss_and_an_unknown_user_is_not_scored(model):
    best = model.recommend(1, k=1)["item_id"][0]
    held_out = pl.DataFrame({"user_id": [1, 1, 99], "item_id": [best, 777, best]})
    found = model.evaluate(held_out, k=40)
    assert (found["users"], found["recall@40"], found["mrr@40"]) == (1, 0.5, 1)


def test_held_out_rows_are_read_as_the_fitted_ones_were():
    frame = ratings().select(
        who="user_id",
        what="item_id",
        rating=pl.when(pl.int_range(pl.len()) % 7 == 0).then(3).otherwise(10),
        date=pl.col("timestamp").dt.offset_by("10d").dt.strftime("%d/%m/%Y"),
    )
    model = api.fit(frame, **CHEAP, columns={"user_id": "who", "item_id": "what"})
    first, second = model.recommend(1, k=2)["item_id"]
    held_out = {
        "who": [1, 1],
        "what": [first, second],
        "rating": [5, 9],
        "date": ["01/02/2024"] * 2,
    }
    found = model.evaluate(pl.DataFrame(held_out), k=[1, 2])
    assert (found["recall@1"], found["recall@2"]) == (0, 1)  # 5 out of 10 is no like


def test_a_split_has_the_callers_own_rows_each_once():
    frame = ratings().with_row_index("mine").sample(fraction=1, shuffle=True, seed=0)
    train, valid, test = api.split(frame.to_pandas(), "leave-last-out")
    assert [set(part["timestamp"].dt.day()) for part in (valid, test)] == [{6}, {7}]
    assert_frame_equal(pl.concat([train, valid, test]), frame, check_row_order=False)
    assert (
        train["mine"].to_list() == frame.filter(pl.col("timestamp").dt.day() < 6)["mine"].to_list()
    )
    draws = [api.split(frame, "random", seed=seed).test for seed in (0, 0, 1)]
    assert (draws[0].equals(draws[1]), draws[0].equals(draws[2])) == (True, False)


def reorders():
    """Each user buys their first two items again and again."""
    again = ratings().filter(pl.col("timestamp").dt.day() <= 2)
    later = (again.with_columns(pl.col("timestamp").dt.offset_by(f"{n}w")) for n in range(1, 5))
    return pl.concat([ratings(), *later])


def test_fitted_rows_are_no_targets_where_repeats_count():
    train, _, test = api.split(reorders(), "time", (60, 10, 30))
    model = api.fit(train, model="most_ordered")
    assert "recall_again@10" in model.evaluate(test)
    assert model.evaluate(pl.concat([test, train.head(20)])) == model.evaluate(test)
    with pytest.raises(api.InputError, match="were given to fit"):
        model.evaluate(test.drop("timestamp"))


def test_after_a_random_split_earlier_items_are_masked_though_users_come_back_to_them():
    train, _, test = api.split(reorders(), "random", (50, 10, 40))
    model = api.fit(train, **CHEAP)
    assert "Items that a user has had before count; allow_repeats overrules that." in model.notes
    new = model.recommend(k=3, kind="new").join(test, ["user_id", "item_id"], "semi")
    assert model.evaluate(test, k=3)["precision@3"] == pytest.approx(len(new) / 3 / 45)


def test_splitting_again_forgets_the_earlier_labels():
    labels = pl.Series("x_label", [0, 1, 2]).gather(np.arange(len(ratings())) % 3)
    assert api.split(ratings().with_columns(labels), "random").train.columns == ratings().columns


def test_the_notes_say_what_became_of_ratings_items_and_vectors():
    frame = ratings().with_columns(rating=pl.when(pl.col("item_id") == 0).then(2).otherwise(5))
    items, (_, matrix) = pl.DataFrame({"item_id": range(20)}), vectors()
    notes = api.fit(frame, items, "content", vectors={"clip": (range(9), matrix[:9])}).notes
    assert f"{(frame['rating'] == 2).sum()} ratings under 4 are dislikes." in " ".join(notes)
    assert "9 of 30 items have clip vectors." in notes
    assert "10 of the 30 items are not in `items`, so no list has them." in notes


def test_what_pandas_users_really_have(tmp_path):
    frame = ratings().to_pandas().assign(zip=[1, "N/A", None] * 105)
    frame["user_id"] = [UUID(int=user) for user in frame["user_id"]]
    frame["item_id"] = frame["item_id"].map(Decimal)
    model = api.fit(frame, model="ease", settings={"epochs": np.int64(2)})
    model.save(tmp_path / "model")
    assert model.recommend(UUID(int=1), k=1)["user_id"].to_list() == [str(UUID(int=1))]
    for asked in (Decimal(4), np.array(4), torch.tensor([4]), pl.Series([4]).to_arrow()):
        assert model.similar(asked, k=1)["for_item_id"].to_list() == [Decimal(4)]
    counts = frame.groupby(["user_id", "item_id"]).size()
    assert len(api.fit(counts, **CHEAP).recommend(k=1)) == 45


def test_a_few_rows_are_enough():
    frame = pl.DataFrame({"user": ["a", "a", "b", "b", "c"], "item": ["x", "y", "x", "z", "x"]})
    assert set(api.fit(frame).recommend("c")["item_id"]) == {"y", "z"}


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda m: api.fit("ratings.csv"), "pandas, Polars or Arrow table, not str"),
        (lambda m: api.fit(ratings()["user_id"]), "frame"),
        (lambda m: api.fit(ratings().clear()), "frame has no rows"),
        (lambda m: api.fit(ratings().rename({"user_id": "x"})), 'columns={"user_id": "COLUMN"}'),
        (lambda m: api.fit(ratings().with_columns(rating=pl.lit("good"))), "frame, row 0: rating"),
        (lambda m: api.fit(ratings().with_columns(item_id=[1, 2])), "frame"),
        (lambda m: api.fit(ratings().with_columns(user_id=0.5)), "is a fraction"),
        (lambda m: api.fit(ratings().with_columns(event=pl.lit("zap"))), 'events={"zap": 0.1}'),
        (lambda m: api.fit(ratings(), items=[1, 2]), "items must be"),
        (lambda m: api.fit(ratings(), valid=ratings()), "Hold rows out first"),
        (lambda m: api.fit(ratings(), model="winow"), "Unknown model 'winow'"),
        (lambda m: api.fit(ratings(), model=dict), "subclass of Recommender"),
        (lambda m: api.fit(ratings(), model=Recommender), "lacks scorer"),
        (lambda m: api.fit(ratings(), model="content"), "content"),
        (lambda m: api.fit(ratings(), settings={"widht": 3}), "Did you mean 'width'"),
        (lambda m: api.fit(ratings(), settings={"width": "wide"}), "width = 'wide'"),
        (lambda m: api.fit(ratings(), settings={"candidates": "ease"}), "would do nothing here"),
        (lambda m: api.fit(ratings(), settings=["width"]), "settings"),
        (lambda m: api.fit(ratings(), columns={"usr": "x"}), "Unknown column 'usr'"),
        (lambda m: api.fit(ratings(), seed="one"), "seed"),
        (lambda m: api.fit(ratings(), images="/no/such/folder"), "no folder"),
        (lambda m: api.fit(ratings(), vectors=np.eye(3)), "vectors"),
        (lambda m: api.fit(ratings(), vectors={"clip": np.eye(3)}), "clip"),
        (lambda m: api.fit(ratings(), vectors={"clip": ([1, 2], np.eye(3))}), "clip"),
        (lambda m: api.fit(ratings(), vectors={"clip": YEARS}), "the column year"),
        (lambda m: api.split(ratings(), "by time"), "split = 'by time'"),
        (lambda m: api.split(ratings(), shares=(0.8, 0.1, 0.1)), "add up to 100"),
        (lambda m: api.split(ratings().drop("timestamp"), "time"), "needs a timestamp"),
        (lambda m: m.recommend([1, 99]), "Unknown user '99'"),
        (lambda m: m.recommend([[1]]), "is not an id"),
        (lambda m: m.recommend(ratings()), "is not an id"),
        (lambda m: m.recommend(1, k=0), "k must be"),
        (lambda m: m.recommend(1, k=2.5), "k must be"),
        (lambda m: m.recommend(1, items=[1]), "either"),
        (lambda m: m.recommend(1, kind="together"), "asked with items"),
        (lambda m: m.similar("nothing"), "Unknown item 'nothing'"),
        (lambda m: m.evaluate(ratings()), "Hold rows out first"),
        (lambda m: m.evaluate(ratings().drop("timestamp")), "Hold rows out first"),
        (lambda m: m.evaluate(ratings().with_columns(user_id=99)), "of users that it was"),
        (lambda m: api.fit(ratings(), settings={"split": "random"}), "It is api.split's"),
        (lambda m: api.fit(ratings().to_pandas().astype({"item_id": "Sparse[int]"})), "Sparse"),
        (lambda m: m.save("."), "is a folder"),
        (lambda m: m.evaluate(None), "held_out must be"),
        (lambda m: m.evaluate(ratings(), k=-1), "cutoffs"),
        (lambda m: m.save(3), "A path is needed"),
        (lambda m: api.load("/no/such/file"), "No such file"),
        (lambda m: api.load(__file__), "is not a saved model"),
    ],
)
def test_a_mistake_is_an_input_error_that_names_it(model, call, said):
    with pytest.raises(api.InputError) as raised:
        call(model)
    assert said in str(raised.value)
    assert "--" not in str(raised.value)


def test_a_damaged_file_is_refused_and_a_failed_save_keeps_the_old_one(model, tmp_path):
    model.save(path := tmp_path / "model")
    with pytest.raises(api.InputError):
        model.save(path / "inside")
    with ZipFile(path) as file:
        places = [one.header_offset + len(one.FileHeader()) + 1 for one in file.infolist()]
    sound = path.read_bytes()
    for place in places:
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        with pytest.raises(api.InputError, match="is damaged"):
            api.load(path)


@pytest.mark.slow
def test_the_example_runs_with_no_dagster_and_fitting_writes_no_file(tmp_path):
    example = Path(__file__).parents[3] / "docs/example.py"
    script = f"""
import os, runpy, sys
names = runpy.run_path({str(example)!r})
assert not [name for name in sys.modules if name.startswith("dagster")]
def refuse_writing(event, arguments):
    assert event != "os.mkdir"
    assert event != "open" or not arguments[2] & (os.O_WRONLY | os.O_RDWR)
sys.addaudithook(refuse_writing)
names["api"].fit(names["train"], settings={{"epochs": 1}}).recommend()
"""
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr[-2000:]) == (0, b"")
    assert b"recall@20" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["model.zip"]
