"""The model gate, rollbacks and what reaches the served lists."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.feeds import (
    champion,
    configure,
    day,
    decisions,
    drop,
    retrain,
    served,
    shuffled,
    write_items,
)
from tests.shops import rows_of
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.retraining import publishing
from winnowrec.data_lake.gate.windows import with_window
from winnowrec.data_lake.prepare.event_log import EventLog
from winnowrec.data_lake.records.serving import Serving
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api
from winnowrec.pipelines.orchestration.assembly import build_defs


@pytest.mark.slow
def test_one_command_accepts_a_drop_and_a_rollback_holds_until_new_rows_pass(feed):
    first, lists = champion(feed), served(feed)
    with pytest.raises(api.InputError, match="no earlier champion"):
        api.rollback("shop", folder=feed)
    path = drop(feed, "day-2.csv", day(2))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(api.InputError, match="set aside"):
        retrain(feed)
    api.accept("shop", [str(path)], folder=feed)
    retrain(feed)
    assert champion(feed) != first
    assert api.rollback("shop", folder=feed) == first == champion(feed)
    assert served(feed) != lists  # the old model, for the latest users and without their rows
    assert (
        rows_of(feed, "FROM recommendations_new JOIN interactions USING (user_id, item_id)") == []
    )
    drop(feed, "day-3.csv", shuffled(day(3)))
    with pytest.raises(api.InputError, match="set aside"):
        retrain(feed)
    assert champion(feed) == first == api.recommend("shop", user="u1", folder=feed).run_id
    drop(feed, "day-4.csv", day(4))
    retrain(feed)
    assert champion(feed) != first
    assert [made for _, made in decisions(feed, "operator")] == ["accepted", "rolled back"]


@pytest.mark.slow
def test_a_rollback_neither_waits_for_a_retraining_nor_is_undone_by_it(feed, monkeypatch):
    first, successor = champion(feed), publishing.successor
    drop(feed, "day-2.csv", day(2))
    retrain(feed)
    drop(feed, "day-3.csv", day(3))

    def with_a_rollback_meanwhile(context, state):
        assert api.rollback("shop", folder=feed) == first
        return successor(context, state)

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "successor", with_a_rollback_meanwhile)
        retrain(feed)
    assert champion(feed) == first
    assert ("champion" in retrain(feed).computed, champion(feed)) == (False, first)


def test_a_slow_run_does_not_publish_older_rows_over_a_later_runs(feed):
    slow = RunContext(feed, "shop")
    ingestion.items(slow)
    drop(feed, "day-2.csv", day(2))
    retrain(feed)
    lists = served(feed)
    publishing.recommendations(slow)
    assert served(feed) == lists


@pytest.mark.parametrize("setting", ['candidates = ["popularity"]', "winnow.learning_rate = 1e30"])
def test_a_worse_candidate_leaves_the_champions_settings_serving(feed, setting):
    first = champion(feed)
    configure(feed, setting)
    retrain(feed)
    *others, last = decisions(feed, "model")[3:]
    assert (last, champion(feed)) == (("blend (the champion's settings)", "kept"), first)
    assert [made for subject, made in others if "candidate" in subject] == ["rejected"]
    drop(feed, "day-2.csv", day(2))
    retrain(feed)
    assert decisions(feed, "model")[-1] == ("blend (the champion's settings)", "promoted")


@pytest.mark.parametrize("settings", [{"winnow.epochs": 1}, {"list_length": 3}, {"core": 3}])
def test_launchpad_settings_on_retrain_publish_nothing(feed, settings):
    serving = Serving(Lake.of(feed), "shop")
    before = serving.state().model_dump(exclude={"vetted"})
    config = {"pipeline": {"config": {"folder": str(feed), "settings": settings}}}
    job = build_defs(feed).resolve_job_def("retrain")
    result = job.execute_in_process({"resources": config}, partition_key="shop")
    assert serving.state().model_dump(exclude={"vetted"}) == before
    [made] = result.asset_materializations_for_node("recommendations")
    tried = Path(made.metadata["unpublished"].value) / "recommendations.csv"
    assert tried.read_bytes() != (serving.lists_link / tried.name).read_bytes()


def test_availability_needs_no_training_and_only_listed_items_are_served(feed):
    top = "SELECT item_id FROM recommendations GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 2"
    first, [(sold_out,), (withdrawn,)] = champion(feed), rows_of(feed, top)
    write_items(feed, unavailable=[sold_out])
    assert set(retrain(feed).computed) == {"raw_data", "items", "recommendations"}
    assert (champion(feed), sold_out in {row[3] for row in served(feed)}) == (first, False)
    write_items(feed, unlisted=[withdrawn])
    retrain(feed)
    items = {row[3] for row in served(feed)}
    assert (sold_out in items, withdrawn in items) == (True, False)


def test_repeats_are_served_where_users_come_back_unless_a_setting_forbids_it(feed):
    repeats = "FROM recommendations JOIN interactions USING (user_id, item_id)"
    assert rows_of(feed, repeats)
    configure(feed, "allow_repeats = false")
    retrain(feed)
    assert not rows_of(feed, repeats)
    assert rows_of(feed, "FROM recommendations_again")


def test_the_window_is_the_newest_rows_if_they_hold_enough_known_users():
    def window(rows, least_users):
        log = EventLog.of(conform(rows, INTERACTIONS).with_columns(strength=1.0))
        return with_window(log, SplitRecord(split_method="given", like_threshold=None), least_users)

    rows = day(0, 1000).with_columns(item_id=pl.int_range(1000).cast(str))
    found, rules = window(rows, 60)
    assert found.events.sort("timestamp")["split"].to_list() == ["train"] * 900 + ["valid"] * 100
    others = window(rows, 500)[1], window(rows.drop("timestamp"), 1)[1]
    assert [one.split_method for one in (rules, *others)] == ["time", "user-time", "random"]


def test_forgetting_a_person_does_not_end_a_rollbacks_hold(feed):
    first = champion(feed)
    drop(feed, "day-2.csv", day(2))
    retrain(feed)
    api.rollback("shop", folder=feed)
    api.forget("shop", "u7", folder=feed)
    retrain(feed)
    assert champion(feed) == first


def test_rows_and_items_that_were_refused_reach_no_command(feed):
    def listed():
        return api.recommend("shop", user="u1", k=30, folder=feed).items

    before = listed()
    (feed / "feed" / "day-0.csv").unlink()
    write_items(feed, unavailable=before["item_id"][:1].to_list())
    with pytest.raises(api.InputError, match="Nothing is published"):
        retrain(feed)
    assert listed().equals(before)
    everyones = api.recommend("shop", all=True, k=30, folder=feed).items
    assert everyones.filter(user_id="u1")["item_id"].equals(before["item_id"])


def test_a_simple_rival_serves_where_it_is_clearly_better(tmp_path):
    """Users keep to three items of their own, and the candidate cannot tell users apart."""
    random = np.random.default_rng(0)
    users = random.integers(100, size=1500)
    rows = {"user_id": users, "item_id": 3 * users + random.integers(3, size=len(users))}
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(len(users))]
    pl.DataFrame(rows | {"timestamp": times}).write_csv(tmp_path / "orders.csv")
    api.add("shop", interactions=tmp_path / "orders.csv", folder=tmp_path)
    configure(tmp_path, '[datasets.shop.settings]\ncandidates = "popularity"\nwindow_users = 50')
    retrain(tmp_path)
    assert decisions(tmp_path, "model")[-1] == ("most_ordered (baseline)", "promoted")
    listed = api.recommend("shop", user=7, k=3, folder=tmp_path).items
    assert sorted(listed["item_id"]) == ["21", "22", "23"]


def test_views_that_begin_late_leave_the_window_its_buyers():
    bought = pl.concat([day(0), day(1)]).with_columns(strength=1.0)
    viewed = day(2, 8000).with_columns(strength=0.1)
    rules = SplitRecord(split_method="given", like_threshold=None)
    log, rules = with_window(EventLog.of(pl.concat([bought, viewed])), rules, least_users=50)
    buyers = log.events.filter(split="valid", strength=1)["user_id"].n_unique()
    assert (rules.split_method, buyers >= 50) == ("time", True)
