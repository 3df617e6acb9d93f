"""Store a small working folder made by the installed version, for later versions to open.

    python -m tests.lakes.make tests/lakes/VERSION.tar.xz

Run it at each release, and never again for that version. All of its data is generated.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from fastapi.testclient import TestClient

from tests.lakes.contents import EXPECTED, MODEL, contents
from tests.shops import add_shop, interactions
from tests.sweeps import swept
from winnowrec.pipelines import api
from winnowrec.pipelines.service.app import build_app

SMALL = {"epochs": 2, "width": 8, "review_width": 8, "feature_width": 8}


def fill(folder):
    add_shop(folder, content=True, settings=SMALL)
    shutil.rmtree(folder / "pictures")  # their vectors would be most of the archive
    (folder / "pictures").mkdir()
    api.run("shop", folder=folder)
    api.run("shop", models=["lightgcn"], settings={"layers": 1}, folder=folder)
    swept(folder, "robustness", models=["lightgcn"], ratios=[0.2])
    swept(folder, "leaderboard", seeds=[0])
    search = api.search("shop", user="001", folder=folder)
    search.answer(liked=search.shown["item_id"][:1].to_list())
    with TestClient(build_app(folder), "http://127.0.0.1") as client:
        event = {"user_id": "001", "item_id": "i02", "event": "view"}
        client.post("/datasets/shop/events", json=event).raise_for_status()
    api.fit(interactions().drop("text"), settings=SMALL).save(folder / MODEL)
    api.forget("shop", "059", folder=folder)
    api.run("shop", folder=folder)


def without_traces(member):
    """The catalog is only output, and its views hold the maker's paths."""
    if {"catalog", "results.duckdb", "locks"} & set(Path(member.name).parts):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:xz") as archive:
        fill(folder := Path(name))
        (folder / EXPECTED).write_text(json.dumps(contents(folder)))
        archive.add(folder, ".", filter=without_traces)
