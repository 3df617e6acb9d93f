"""Days of drops through the real schedule and sensor definitions."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import polars as pl
import psutil
import pytest

from tests.daemon import Daemon
from tests.feeds import champion, configure, day, decisions, drop, retrain, served, shuffled
from tests.shops import rows_of
from winnowrec.pipelines import api
from winnowrec.pipelines.orchestration.assembly import build_defs


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as found:
        yield found


def failed_checks(result):
    return [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]


@pytest.mark.parametrize("schedule", ["30 2 * * *", "on_change"])
@pytest.mark.slow
def test_a_replay_with_two_bad_drops_and_a_quiet_day(feed, instance, server, schedule):
    configure(
        feed, f'[datasets.shop.retrain]\nschedule = "{schedule}"\nwebhook = "{server.address}"'
    )
    daemon, first = Daemon(feed, instance), champion(feed)
    drop(feed, "day-2.csv", day(2))
    assert daemon.tick().success
    second, lists = champion(feed), served(feed)
    assert second != first
    assert rows_of(feed, "SELECT count(*) FROM recommendations WHERE user_id = 'u220'") == [(20,)]
    assert rows_of(feed, "FROM recommendations WHERE item_id = 'i220'")

    for name, rows, words in (
        ("day-3.csv", day(3).drop("timestamp"), "lost the column"),
        ("day-4.csv", shuffled(day(4)), "mismatched"),
    ):
        drop(feed, name, rows)
        result = daemon.tick()
        assert (result.success, failed_checks(result), served(feed)) == (
            False,
            ["drops_accepted"],
            lists,
        )
        assert name in server.posted[-1]["error"]
        assert words in server.posted[-1]["error"]

    drop(feed, "day-5.csv", day(5, 100))
    result = daemon.tick()
    assert (result.success, failed_checks(result)) == (True, ["usual_volume"])
    assert (champion(feed) not in (first, second), len(server.posted)) == (True, 2)
    assert rows_of(feed, "SELECT DISTINCT day(timestamp) - 1 FROM interactions ORDER BY 1") == [
        (0,),
        (1,),
        (2,),
        (5,),
    ]
    assert [made for _, made in decisions(feed, "data")] == [
        "accepted",
        "set aside",
        "set aside",
        "accepted",
    ]
    assert (
        rows_of(feed, "FROM recommendations_new JOIN interactions USING (user_id, item_id)") == []
    )
    assert rows_of(feed, "SELECT DISTINCT purpose FROM runs") == [("champion",)]


def test_the_schedule_is_weekly_unless_set_and_nothing_new_trains_nothing(feed, instance):
    weekly = build_defs(feed).resolve_schedule_def("retrain_shop_on_schedule")
    assert (weekly.cron_schedule, weekly.default_status.name) == ("0 3 * * 1", "RUNNING")
    configure(feed, '[datasets.shop.retrain]\ntimezone = "Europe/Oslo"')
    assert (
        build_defs(feed).resolve_schedule_def("retrain_shop_on_schedule").execution_timezone
        == "Europe/Oslo"
    )
    events = Daemon(feed, instance).tick().get_asset_materialization_events()
    computed = {e.asset_key.path[0]: e.materialization.metadata["computed"].value for e in events}
    assert not any(computed.values())
    assert computed.keys() & {"recommendations", "winnow", "item_graphs"} == {"recommendations"}
    configure(feed, 'schedule = "daily"')
    with pytest.raises(api.InputError, match="neither on_change nor a cron"):
        build_defs(feed)


def test_the_sensor_waits_for_a_file_and_notices_a_feed_that_has_stopped(feed, instance, server):
    configure(
        feed, f'[datasets.shop.retrain]\nschedule = "on_change"\nwebhook = "{server.address}"'
    )
    daemon = Daemon(feed, instance)
    assert [len(daemon.requests()) for _ in range(2)] == [1, 0]
    drop(feed, "day-2.csv.part", day(2))
    assert not daemon.requests()
    drop(feed, "day-2.csv", day(2), age_seconds=5)
    assert not daemon.requests()
    drop(feed, "day-2.csv", day(2), age_seconds=61)
    assert [len(daemon.requests()) for _ in range(2)] == [1, 0]
    with pytest.MonkeyPatch.context() as patch:
        later = time.time() + 73 * 3600
        patch.setattr(time, "time", lambda: later)
        assert failed_checks(daemon.tick()) == ["fresh"]
    for path in (feed / "feed").iterdir():
        os.utime(path, (0, 0))
    with pytest.raises(api.InputError, match="The feed has stopped"):
        retrain(feed)
    assert ["has stopped" in posted["error"] for posted in server.posted] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["list_files.write_csv", "serving.write_atomically"])
def test_a_kill_in_mid_publish_leaves_the_old_lists_whole(feed, moment):
    lists, file = served(feed), feed / "data_lake/data/serving/shop/recommendations.csv"
    first = champion(feed)
    drop(feed, "day-2.csv", day(2))
    api.run("shop", select=["items"], folder=feed)
    script = (
        "import os; from winnowrec.data_lake.records import list_files, serving\n"
        "from winnowrec.pipelines import api\n"
        f"{moment} = lambda *arguments: os.kill(os.getpid(), 9)\n"
        "api.run('shop', select=['recommendations'])"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=feed).returncode == -9
    assert (served(feed), set(pl.read_csv(file.read_bytes())["run_id"])) == (lists, {first})
    retrain(feed)
    assert set(pl.read_csv(file.read_bytes())["run_id"]) == {champion(feed)} != {first}


@pytest.mark.slow
def test_the_daemon_fires_a_schedule_and_posts_its_failure(feed, server):
    configure(
        feed, f'[datasets.shop.retrain]\nschedule = "* * * * *"\nwebhook = "{server.address}"'
    )
    first = champion(feed)
    drop(feed, "day-2.csv", day(2))
    drop(feed, "day-3.csv", shuffled(day(3)))
    api.init(feed)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run"]
    environment = os.environ | {"DAGSTER_HOME": str(feed)}
    daemon = psutil.Popen(command, cwd=feed, env=environment, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 300
        while not server.posted and time.monotonic() < deadline and daemon.poll() is None:
            time.sleep(0.2)
    finally:
        for process in (*daemon.children(recursive=True), daemon):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        daemon.wait()
    assert [(p["dataset"], "day-3.csv is set aside" in p["error"]) for p in server.posted] == [
        ("shop", True)
    ]
    assert champion(feed) != first
