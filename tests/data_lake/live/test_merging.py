"""Live events join the export's rows once."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from winnowrec.data_lake.clock import now
from winnowrec.data_lake.live.merging import with_live_events
from winnowrec.data_lake.live.messages import Event
from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.prepare.people import sessions_stand_for_users
from winnowrec.data_lake.sources.raw import INTERACTIONS, conform
from winnowrec.data_lake.storage.store import Lake

START = datetime(2024, 1, 10)
OLD = {"user_id": "other", "item_id": "z", "hours": -200}


@pytest.fixture
def added(tmp_path):
    def rows(given):
        for row in map(dict, given):
            hours = row.pop("hours", 0)
            time = None if hours is None else START + timedelta(hours=hours)
            yield {"user_id": "u", "item_id": "a", "timestamp": time} | row

    def merged(exported, live):
        store = LiveStore(Lake(tmp_path), "shop")
        store.add_events([Event(**row) for row in rows(live)])
        exported = conform(pl.DataFrame(rows([OLD, *exported])), INTERACTIONS)
        both = with_live_events(exported, store.events(store.last_event(now())), {})
        kept = exported
        if sessions_stand_for_users(exported):
            kept = exported.with_columns(pl.coalesce("user_id", "session_id"))
        assert both.select(kept.columns).head(len(kept)).equals(kept)
        return both[len(exported) :]

    return merged


GUEST = {"user_id": None}


@pytest.mark.parametrize(
    ("exported", "live", "count"),
    [
        ([{"hours": 9}], [{"event": "Order Completed"}], 0),  # in local time
        ([{"hours": 0}, {"hours": 24}], [{"hours": 18}, {"hours": 42}], 0),  # with dates alone
        ([{"hours": 0}], [{"hours": 0}, {"hours": 20}], 1),  # bought again the next day
        ([{"hours": 0}], [{"hours": 100}], 1),
        ([{}], [{"event": "view"}, {"user_id": "v"}, {"item_id": "b"}], 3),
        ([{"event": "pv"}] * 2, [{"event": "view"}] * 3, 1),
        ([{"quantity": -1.0}], [{"event": "refund"}], 0),
        ([{"order_id": "#7", "hours": 90}], [GUEST | {"session_id": "s", "order_id": 7}], 0),
        ([{"order_id": "7"}], [{"order_id": 7}, {"order_id": 8}], 1),
        ([{"order_id": "INV-1"}], [{"order_id": "uuid-of-it"}], 0),
        ([GUEST], [GUEST | {"session_id": "s"}], 0),
        ([{"session_id": "s"}], [GUEST | {"session_id": "s"}], 0),
        ([{}], [GUEST | {"session_id": "s"}] * 2, 1),  # one of them signed in to pay
        ([{"event": "view"}], [GUEST | {"session_id": "s", "event": "view"}], 1),
        ([{"rating": 4.0}], [{"event": "rating", "rating": 4}], 0),
        ([], [{"hours": -500}], 0),  # the export has let those days go
    ],
)
def test_only_what_the_export_lacks_is_added(added, exported, live, count):
    assert len(added(exported, live)) == count


def test_an_export_without_times_or_with_its_own_split_stays_trainable(added):
    new = added([{"hours": None, "split": "test"}], [{"hours": 500}, {"item_id": "b"}])
    assert new.select("item_id", "timestamp", "split").rows() == [("b", None, "train")]


def test_sessions_go_on_standing_for_users_however_many_sign_in_live(added):
    visits = [GUEST | {"session_id": f"s{n}", "item_id": "b"} for n in range(30)]
    signed_in = [{"user_id": f"u{n}", "session_id": f"t{n}"} for n in range(25)]
    new = added(visits, [*signed_in, GUEST | {"session_id": "last"}])
    assert new["user_id"].to_list() == [*(f"u{n}" for n in range(25)), "last"]
