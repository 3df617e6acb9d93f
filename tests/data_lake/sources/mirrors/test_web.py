import gzip
import io
from base64 import b64encode
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import dagster as dg
import pytest

from tests.data_lake.sources.mirrors.copies import inodes, mirror, mirror_count, updated
from tests.feeds import day, drop
from tests.loopback import certified, listening
from tests.servers import PASSWORD, SECRET
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api
from winnowrec.pipelines.orchestration.automation import triggers

ROWS = day(0).write_csv().encode()


def add(folder, url):
    return api.add("shop", interactions=url, folder=folder)


def page(*links):
    body = "".join(f'<a href="{link}">a file</a>' for link in links).encode()
    return lambda request: request.reply(200, body, Content_Type="text/html")


def test_an_index_over_tls_is_a_feed_of_which_only_new_files_are_fetched(
    tmp_path, tmp_path_factory, monkeypatch, refusal
):
    site, fetched = tmp_path_factory.mktemp("site"), []

    class Files(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            fetched.extend([self.path] * (self.command == "GET" and self.path.endswith(".csv")))

    old = drop(site, "0.csv", day(0), age_seconds=86_400)
    gone = drop(site, "é 1/1.csv", day(1))
    with listening(certified("localhost", site / "site.pem")) as server:
        server.RequestHandlerClass = partial(Files, directory=site)
        url = f"https://localhost:{server.server_port}/feed"
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(add, tmp_path, url)
        monkeypatch.setenv("SSL_CERT_FILE", str(site / "site.pem"))
        assert add(tmp_path, url).summary["rows"] == 800
        files = mirror(tmp_path).files()
        assert set(files) == {"0.csv", "é 1/1.csv"}
        assert files["0.csv"].stat().st_mtime == int(old.stat().st_mtime)
        gone.unlink()
        drop(site, "2.csv", day(2))
        fetched.clear()
        assert (list(updated(tmp_path)), fetched) == (["0.csv", "2.csv"], ["/feed/2.csv"])
        assert add(tmp_path, f"{url}/[12].csv").summary["rows"] == 400
    [schedule], _ = triggers(tmp_path)
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING


def test_only_links_under_the_folder_are_followed(server, tmp_path):
    outside = ["../b.csv", "/b.csv", "..%2F..%2Fb.csv", "%2E%2E/b.csv", "?C=N;O=D", "#top", "../"]
    elsewhere = f"http://localhost:{server.server_port}/feed/b.csv"
    inside = ["./a.csv", "a.csv#x", f"{server.address}/feed/c.csv", "%2Fd.csv"]
    server.pages = {f"/feed/{name}.csv": ROWS for name in ("a", "b", "c", "%2Fd")} | {
        "/feed/": page(*outside, elsewhere, *inside, "mailto:shop")
    }
    add(tmp_path, f"{server.address}/feed/")
    assert set(mirror(tmp_path).files()) == {"a.csv", "c.csv", "d.csv"}
    assert [path for path in server.asked if "b.csv" in path] == []


def test_a_file_that_fails_to_arrive_changes_nothing(server, tmp_path, refusal):
    server.pages = {"/": page("0.csv", "1.csv"), "/0.csv": ROWS, "/1.csv": ROWS}
    add(tmp_path, f"{server.address}/")
    before = inodes(updated(tmp_path))
    assert inodes(updated(tmp_path)) == before  # with no ETag and no time, the content decides
    server.pages |= {"/": page("1.csv", "2.csv"), "/1.csv": day(1).write_csv().encode()}
    for broken, words in [
        (lambda request: request.reply(200, ROWS[:99], Content_Length=len(ROWS)), "complete"),
        (lambda request: request.reply(403), "403 Forbidden"),
        (b"<!DOCTYPE html><title>Log in</title>", "a web page"),
    ]:
        server.pages["/2.csv"] = broken
        assert words in refusal(updated, tmp_path)
        assert inodes(mirror(tmp_path).files()) == before


def test_an_export_made_on_request_is_new_only_if_its_content_is(server, tmp_path):
    def export(request):
        now = formatdate(1e9 + len(server.asked), usegmt=True)
        request.date_time_string = lambda: now
        request.reply(200, ROWS, Last_Modified=now)

    server.pages["/export?format=csv"] = export
    add(tmp_path, f"{server.address}/export?format=csv")
    assert mirror(tmp_path).stamps() == mirror(tmp_path).stamps()


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz"])
def test_a_file_that_is_sent_compressed(server, tmp_path, name):
    packed = gzip.compress(ROWS)
    server.pages[f"/{name}"] = lambda request: request.reply(200, packed, Content_Encoding="gzip")
    assert add(tmp_path, f"{server.address}/{name}").summary["rows"] == 400
    assert not DatasetsFile(tmp_path).get("shop").adds_rows(tmp_path)


def test_a_login_comes_from_netrc_or_a_variable(server, tmp_path, monkeypatch, refusal):
    def guarded(request):
        expected = f"Basic {b64encode(f'shop:{PASSWORD}'.encode()).decode()}"
        request.reply(*((200, ROWS) if request.headers["Authorization"] == expected else (401,)))

    server.pages["/rows.csv"] = guarded
    url, netrc = f"{server.address}/rows.csv", Path.home() / ".netrc"
    assert "401 Unauthorized" in refusal(add, tmp_path, url)
    netrc.touch(0o600)
    netrc.write_text(f"machine 127.0.0.1 login shop {PASSWORD}")
    assert "malformed" in refusal(add, tmp_path, url)
    netrc.write_text(f"machine 127.0.0.1 login shop password {PASSWORD}")
    assert add(tmp_path, url).summary["rows"] == 400
    netrc.unlink()
    monkeypatch.setenv("KEY", PASSWORD)
    assert add(tmp_path, url.replace("//", "//shop:${KEY}@")).summary["rows"] == 400


def test_a_token_in_a_variable_is_in_no_name_or_message(
    server, tmp_path, monkeypatch, refusal, dead_port
):
    path, table = f"/{SECRET}.parquet?sig={SECRET}", io.BytesIO()
    day(0).write_parquet(table)
    server.pages[path] = table.getvalue()
    monkeypatch.setenv("KEY", SECRET)
    monkeypatch.setenv("WHOLE", server.address + path)
    for url in ("${WHOLE}", server.address + "/${KEY}.parquet?sig=${KEY}"):
        assert add(tmp_path, url).files["interactions"].name == "table.parquet"
    assert "404 Not Found" in refusal(add, tmp_path, server.address + "/a.csv?token=${KEY}")
    for whole in (f"http://127.0.0.1:{dead_port}{path}", f"http://127.0.0.1:{SECRET}/", SECRET):
        monkeypatch.setenv("WHOLE", whole)
        assert "Cannot read ${WHOLE}" in refusal(add, tmp_path, "${WHOLE}")
    assert mirror_count(tmp_path) == 1
