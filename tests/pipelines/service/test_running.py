"""The service as an operator runs and watches it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import free_port
from tests.stores import LISTS, ids
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

TOKEN = "a-token-nobody-may-see"


def total(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def serving(folder, log, *options):
    """It ends with kill -9."""
    port, program = free_port(), Path(sys.executable).with_name("winnowrec")
    process = subprocess.Popen(
        [program, "serve", "--port", str(port), *options],
        cwd=folder,
        env=os.environ | {"WINNOWREC_TOKEN": TOKEN, "TMPDIR": str(folder)},
        stdout=log,
        start_new_session=True,
    )
    # A connection for each request, so that any worker may get it.
    headers = {"Authorization": f"Bearer {TOKEN}", "Connection": "close"}
    try:
        url = f"http://127.0.0.1:{port}"
        with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as http:
            while process.poll() is None:
                with suppress(httpx2.ConnectError):
                    if http.get("/ready").is_success:
                        break
                time.sleep(0.2)
            yield http
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_two_workers_share_events_and_counts_and_an_acknowledged_event_survives_a_kill(store):
    with (store / "log").open("w") as log, serving(store, log, "--workers", "2") as http:
        for number in range(20):
            event = {"event_id": number, "user_id": f"person{number}", "item_id": "cup-red"}
            assert http.post("/datasets/shop/events", json=event).json()["stored"] == 1
            asked = {"user_id": f"person{number}", "kind": "again"}
            assert ids(http.get(LISTS, params=asked)) == ["cup-red"]
        assert http.get(f"/{TOKEN}", params={"token": TOKEN}).status_code == 404
        assert total(http, "winnowrec_events_total", outcome="stored") == 20
        assert total(http, "winnowrec_lists_total", kind="again", outcome="short") == 20
        http.post("/datasets/shop/events", json={"user_id": "last", "item_id": "cup-blue"})
    again = api.recommend("shop", user="last", kind="again", folder=store)
    assert again.items["item_id"].to_list() == ["cup-blue"]
    logged = (store / "log").read_text()
    routes = [json.loads(line)["route"] for line in logged.splitlines()]
    assert routes.count("/datasets/{dataset}/recommendations") == 20
    assert (TOKEN in logged, "person" in logged) == (False, False)


def test_readiness_knows_whether_a_model_is_loaded_and_how_old_it_is(store, tmp_path):
    api.init(empty := tmp_path / "empty")
    with TestClient(build_app(empty), "http://127.0.0.1") as http:
        assert [http.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
    http = TestClient(build_app(store, TOKEN), headers={"Authorization": f"Bearer {TOKEN}"})
    assert http.get("/ready").status_code == 503
    run_id = http.get(LISTS, params={"user_id": "nobody"}).json()["run_id"]
    shop = http.get("/ready").raise_for_status().json()["datasets"]["shop"]
    assert (shop["run_id"], 0 < shop["age_hours"] < 3) == (run_id, True)
    assert http.get("/ready", params={"max_age_hours": shop["age_hours"] / 2}).status_code == 503
    trained = total(http, "winnowrec_champion_trained_timestamp_seconds", run_id=run_id)
    assert abs(time.time() - 3600 * shop["age_hours"] - trained) < 60
    assert total(http, "winnowrec_lists_total", outcome="popular") == 1
    assert total(http, "winnowrec_request_seconds_count", route="/ready", status="503") == 2
    stranger = {"Authorization": ""}
    assert http.get("/ready", headers=stranger).json() == {"is_ready": True, "datasets": {}}
    assert http.get("/metrics", headers=stranger).status_code == 401

    for weights in store.glob("**/stages/champion/*/*.safetensors"):
        weights.write_text("damaged")
    http = TestClient(build_app(store), "http://127.0.0.1")
    answers = http.get(LISTS, params={"user_id": "u1"}), http.get("/ready")
    assert [(one.status_code, "damaged" in one.text) for one in answers] == [(503, True)] * 2
    assert total(http, "winnowrec_load_fault") == 1
