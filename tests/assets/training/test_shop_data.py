"""What models are given of a shop's events, and what they are evaluated on."""

import polars as pl
import pytest
import torch

from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.retraining.candidates import window
from winnowrec.assets.training.model_inputs import ModelInputs
from winnowrec.assets.training.trainings import Training
from winnowrec.data_lake.prepare.noise import Noise
from winnowrec.pipelines import api

ORDERS = ["a b", "a c~ d? e", "a f", "a d g c"]
"""One user's, oldest first; ~ marks a view and ? an impression."""
KINDS = {"": "purchase", "~": "view", "?": "impression"}


def add(folder, guests=(), **settings):
    orders = [(user, order) for user in "uv" for order in ORDERS] + [(None, g) for g in guests]
    rows = [
        (user, step[0], f"o{number}", 1_700_000_000 + number % 4, KINDS[step[1:]], 2)
        for number, (user, order) in enumerate(orders)
        for step in order.split()
    ]
    columns = ["user_id", "item_id", "order_id", "timestamp", "event", "quantity"]
    pl.DataFrame(rows, columns, orient="row").write_csv(folder / "rows.csv")
    api.add("shop", interactions=folder / "rows.csv", settings=settings, folder=folder)
    return folder


def inputs_of(folder, noise=None):
    parts = Training(RunContext(folder, "shop"), "popularity", 0, noise).recipe.inputs
    return ModelInputs({part.name: part.artifact for part in parts}, torch.device("cpu"))


def first_row(inputs, matrix):
    return "".join(sorted(inputs.items.ids.gather(matrix.take(torch.tensor([0])).columns.numpy())))


@pytest.mark.parametrize(
    ("repeats", "targets", "masked"), [(False, "dg", "abcef"), (True, "acdg", "")]
)
def test_repeats_are_targets_only_where_allowed(tmp_path, repeats, targets, masked):
    inputs = inputs_of(add(tmp_path, allow_repeats=repeats))
    test = inputs.evaluator("test")
    assert (first_row(inputs, test.targets), first_row(inputs, test.seen)) == (targets, masked)
    assert first_row(inputs, inputs.histories_before("test")[0].signs) == "abcef"


def test_models_get_counts_strengths_orders_and_times_of_training_alone(tmp_path):
    inputs = inputs_of(add(tmp_path, guests=["b g"]))
    data, items = inputs.training_data, inputs.items.ids
    entries = zip(
        items.gather(data.seen.columns.numpy()),
        data.counts.tolist(),
        data.strengths.tolist(),
        strict=True,
    )
    assert sorted(list(entries)[:4]) == [
        ("a", 2, 1),
        ("b", 1, 1),
        ("c", 1, pytest.approx(0.1)),
        ("e", 1, 1),
    ]
    events = data.events
    assert (events.lengths.tolist(), len(set(events.orders))) == ([5, 5, 2], 5)
    assert (set(events.seconds.tolist()), set(events.quantities.tolist())) == (
        {1.7e9, 1.7e9 + 1},
        {2},
    )
    noisy = inputs_of(tmp_path, Noise("remove", 0.5, 0)).training_data
    assert noisy.seen.dense().numpy()[noisy.events.users, noisy.events.items].all()
    assert len(noisy.events.users) < len(events.users)


def test_guests_teach_what_goes_together_and_get_no_list(tmp_path):
    add(tmp_path, guests=["x y"] * 5 + ["z w"] * 5, candidates=["ease"], margin=0.99)
    api.run("shop", select=["recommendations"], models=["ease"], folder=tmp_path)
    assert api.recommend("shop", items=["x"], k=1, folder=tmp_path).items["item_id"].item() == "y"
    for table in ("recommendations", "rankings", "interactions"):
        assert rows_of(tmp_path, f"SELECT DISTINCT user_id FROM {table} ORDER BY 1") == [
            ("u",),
            ("v",),
        ]


def test_a_log_of_sessions_alone_is_served_and_a_session_can_be_forgotten(tmp_path):
    rows = pl.read_csv(add(tmp_path) / "rows.csv").rename({"user_id": "SessionId"})
    rows.write_csv(tmp_path / "rows.csv")
    added = api.add("clicks", interactions=tmp_path / "rows.csv", folder=tmp_path)
    assert (added.summary["users"], added.summary["guests"]) == (2, 0)
    api.forget("clicks", "u", folder=tmp_path)
    api.run("clicks", models=["popularity"], folder=tmp_path)
    assert rows_of(tmp_path, "SELECT DISTINCT user_id FROM events WHERE dataset = 'clicks'") == [
        ("v",)
    ]


def test_a_purchase_that_follows_its_view_is_a_target_of_the_model_gate(tmp_path):
    rows = [
        (f"u{user}", f"i{(user + n) % 30}", 100 * n + step, kind)
        for user in range(20)
        for n in range(20)
        for step, kind in enumerate(["view", "purchase"])
    ]
    pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event"], orient="row").write_csv(
        tmp_path / "rows.csv"
    )
    api.add(
        "shop", interactions=tmp_path / "rows.csv", settings={"window_users": 20}, folder=tmp_path
    )
    assert window(RunContext(tmp_path, "shop")).artifact.facts["split_method"] == "time"
