"""One shop and one `winnowrec serve` for all tests of the pages."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pipelines.service.pages.odd_shop import TOKEN, add_odd_shop


@pytest.fixture(scope="session")
def odd_shop(tmp_path_factory):
    return add_odd_shop(tmp_path_factory.mktemp("pages") / "a shop [k=1]")


@pytest.fixture(scope="session")
def site(odd_shop):
    command = [Path(sys.executable).with_name("winnowrec"), "serve", "--port", "0"]
    log, environment = odd_shop.with_name("log"), os.environ | {"WINNOWREC_TOKEN": TOKEN}
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, cwd=odd_shop, env=environment, stdout=file, stderr=file
        ) as server,
    ):
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:\d+/", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield found[0]
        finally:
            server.terminate()


@pytest.fixture
def http(site):
    with httpx2.Client(base_url=site, auth=("", TOKEN), timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop while it is open, which other modules must not meet."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, site):
    """A phone's. The test fails if a script does, or if anything is asked of another site."""
    context = browser.new_context(
        base_url=site,
        http_credentials={"username": "owner", "password": TOKEN},
        viewport={"width": 360, "height": 640},
    )
    faults = []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda asked: asked.url.startswith(site) or faults.append(asked.url))
    yield context.new_page()
    context.close()
    assert faults == []
