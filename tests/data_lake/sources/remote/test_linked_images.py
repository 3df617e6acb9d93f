import gzip
import io
import socket
import time
from contextlib import suppress
from email.utils import formatdate
from threading import Barrier

import pytest
from PIL import Image

from tests.data_lake.sources.dump_files import reviews, write
from tests.loopback import certified, listening
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest.images import image_files
from winnowrec.data_lake.sources.remote import linked_images, public
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines import api

ALLOWED = {"private_hosts": "127.0.0.1"}


def png(side=8):
    Image.new("RGB", (side, side)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.fixture
def fetched(tmp_path):
    """Which of the items, one for each address, get an image. The eleventh is outside the core."""

    def fetch(addresses, **settings):
        meta = [{"asin": f"B{n:09}", "image": [address]} for n, address in enumerate(addresses)]
        write(tmp_path / "toys" / "meta_Toys.json", meta)
        write(tmp_path / "toys" / "Toys.json", reviews() + reviews(1, 11))
        api.add("toys", tmp_path / "toys", folder=tmp_path)
        return sorted(int(item[1:]) for item in image_files(RunContext(tmp_path, "toys", settings)))

    return fetch


@pytest.fixture
def fetch(tmp_path):
    """One run's fetching. It gives the content of each image that the lake then has."""

    def run(*urls, seconds=10, allowed=("127.0.0.1",)):
        linked = linked_images.LinkedImages(
            Lake.of(tmp_path),
            lambda path: path.read_bytes()[1:4] == b"PNG",
            seconds,
            allowed,
            print,
        )
        return [path.read_bytes() for path in linked.fetch(urls).values()]

    return run


@pytest.fixture
def let_pass(monkeypatch):
    """Moves the calendar on by some seconds."""

    def advance(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return advance


@pytest.fixture
def public_names(monkeypatch):
    """Every name leads to 127.0.0.1, which passes for public. Lists the names looked up."""
    asked, resolve = [], socket.getaddrinfo

    def to_loopback(host, *rest, **options):
        asked.extend({host} - {"127.0.0.1"})
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    monkeypatch.setattr(public, "is_public", lambda number: True)
    monkeypatch.setenv("no_proxy", "*")
    return asked


def test_each_kind_of_missing_image_is_remembered(server, fetched, monkeypatch):
    def trickle(request):
        request.reply(200, Content_Length=100)
        with suppress(OSError):
            for _ in range(100):
                request.wfile.write(b"x")
                time.sleep(0.1)

    monkeypatch.setattr(linked_images, "LARGEST_IMAGE", 1000)
    server.pages |= {
        "/good": png(),
        "/moved": lambda request: request.reply(302, Location="/good"),
        "/dead": None,
        "/pixel": png(1),
        "/no-img-sm._CB192_.gif": png(),
        "/page": b"<html>",
        "/large": png() + bytes(1000),
        "/slow": trickle,
        "/busy": lambda request: request.reply(503),
        "/round": lambda request: request.reply(302, Location="/round"),
        "/unwanted": png(),
    }
    addresses = [server.address + path for path in server.pages]
    assert fetched(addresses, picture_seconds=2, **ALLOWED) == [0, 1]
    assert "/unwanted" not in server.asked
    server.asked.clear()
    assert (fetched(addresses, **ALLOWED), server.asked) == ([0, 1], [])


def test_a_damaged_image_is_fetched_again(server, fetched, tmp_path):
    server.pages |= {"/a": png(8), "/b": png(9)}
    addresses = [server.address + path for path in server.pages]
    fetched(addresses, **ALLOWED)
    [copy] = (p for p in tmp_path.glob("**/pictures/*/*") if p.read_bytes() == png(9))
    copy.write_bytes(png(9)[:-20])
    server.asked.clear()
    assert (fetched(addresses, **ALLOWED), server.asked) == ([0, 1], ["/b"])
    assert copy.read_bytes() == png(9)


def test_images_are_fetched_at_once(server, fetched):
    together = Barrier(5, timeout=15)
    server.pages |= {
        f"/{n}": lambda request: (together.wait(), request.reply(200, png())) for n in range(5)
    }
    assert fetched([server.address + path for path in server.pages], **ALLOWED) == [0, 1, 2, 3, 4]


def test_a_private_address_is_never_asked_unless_allowed_even_after_a_redirect(
    server, fetched, tmp_path
):
    by_name = server.address.replace("127.0.0.1", "localhost")
    (tmp_path / "local.png").write_bytes(png())
    server.pages |= {
        "/a": png(),
        "/via": lambda request: request.reply(302, Location=f"{by_name}/a"),
    }
    addresses = [f"{server.address}/via", f"{by_name}/a", (tmp_path / "local.png").as_uri()]
    assert (fetched(addresses), server.asked) == ([], [])
    assert (fetched(addresses, **ALLOWED), server.asked) == ([], ["/via"])
    assert fetched(addresses, private_hosts="127.0.0.1,localhost") == [0, 1]


def test_a_request_goes_to_the_number_that_was_checked_under_the_hosts_name(
    server, fetched, monkeypatch
):
    monkeypatch.setattr(public, "is_public", lambda number: True)
    hosts = []
    server.pages["/a"] = lambda request: (
        hosts.append(request.headers["Host"]),
        request.reply(200, png()),
    )
    assert fetched([f"http://localhost:{server.server_port}/a"]) == [0]
    assert hosts == [f"localhost:{server.server_port}"]


@pytest.mark.parametrize(
    ("status", "is_dead"), [(401, False), (403, False), (503, False), (404, True), (410, True)]
)
def test_only_a_link_that_has_gone_is_dead(server, fetch, let_pass, status, is_dead):
    url, server.pages["/a"] = f"{server.address}/a", lambda request: request.reply(status)
    assert fetch(url) == []
    server.pages["/a"] = png()
    assert fetch(url) == []
    let_pass(86_401)
    assert fetch(url) == ([] if is_dead else [png()])


def test_links_that_were_marked_dead_in_doubt_are_asked_once_more(server, fetch, tmp_path):
    reasons = ["HTTP 403", "a placeholder, or not a picture", "HTTP 404", "over 32 MB"]
    server.pages |= {f"/{n}": png() for n in range(4)} | {"/4": b"<html>"}
    urls = [server.address + path for path in server.pages]
    for name, reason in zip(map(digest, urls), [*reasons, reasons[1]], strict=True):
        (Lake.of(tmp_path).folder("pictures", name[:2]) / f"{name}.dead").write_text(reason)
    (Lake.of(tmp_path).root / "lake.json").write_text('{"format_version": 1}')
    Lake.of(tmp_path)
    assert fetch(*urls) == fetch(*urls) == [png()] * 2
    assert sorted(server.asked) == ["/0", "/1", "/4"]


def test_a_short_retry_after_is_waited_for_and_no_image_is_lost(server, fetch):
    times = []

    def limited(request):
        times.append(time.monotonic())
        if times[-1] < times[0] + 1:
            request.reply(429, Retry_After=1)
        else:
            request.reply(200, png())

    server.pages |= {f"/{n}": limited for n in range(40)}
    assert len(fetch(*(server.address + path for path in server.pages))) == 40
    assert len(times) <= 40 + 16  # only those already under way were turned away


def test_a_host_that_always_asks_for_a_pause_cannot_hold_a_run(server, fetch):
    server.pages["/a"] = lambda request: request.reply(503, Retry_After=0)
    assert (fetch(f"{server.address}/a"), len(server.asked)) == ([], 3)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_rests_the_whole_host_for_that_long(server, fetch, let_pass, as_date):
    hour = formatdate(time.time() + 3600, usegmt=True) if as_date else 3600
    urls = [f"{server.address}/{name}" for name in "ab"]
    server.pages["/a"] = lambda request: request.reply(429, Retry_After=hour)
    fetch(urls[0])
    server.pages |= {"/a": png(), "/b": png()}
    let_pass(3400)
    assert (fetch(*urls), server.asked) == ([], ["/a"])
    let_pass(201)
    assert fetch(*urls) == [png()] * 2


def test_an_encoded_image_is_decoded_within_the_limits(server, fetch, monkeypatch):
    def encoded(content):
        return lambda request: request.reply(200, gzip.compress(content), Content_Encoding="gzip")

    def nothing_for_long(request):
        request.reply(200, Content_Length=10**6, Content_Encoding="gzip")
        with suppress(OSError):
            for _ in range(300):
                request.wfile.write(gzip.compress(b""))
                time.sleep(0.1)

    monkeypatch.setattr(linked_images, "LARGEST_IMAGE", 1000)
    server.pages |= {"/a": encoded(png()), "/b": encoded(png() + bytes(1000))}
    assert fetch(*(server.address + path for path in server.pages)) == [png()]
    server.pages["/endless"], start = nothing_for_long, time.monotonic()
    assert fetch(f"{server.address}/endless", seconds=0.5) == []
    assert time.monotonic() - start < 20


def test_a_tls_connection_serves_only_the_host_that_it_verified(
    fetch, public_names, monkeypatch, tmp_path
):
    monkeypatch.setattr(linked_images, "_AT_ONCE", 1)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "a.pem"))
    connections = set()
    with listening(certified("a.test", tmp_path / "a.pem")) as server:
        server.pages |= dict.fromkeys(
            ["/1", "/2", "/3"],
            lambda request: (connections.add(request.client_address), request.reply(200, png())),
        )
        places = [("a.test", 1), ("a.test", 2), ("b.test", 3)]
        found = fetch(*(f"https://{host}:{server.server_port}/{n}" for host, n in places))
    assert (len(found), server.asked, len(connections)) == (2, ["/1", "/2"], 1)
    assert public_names == ["a.test", "a.test", "b.test"]  # no second look-up, which could differ


@pytest.mark.parametrize("entry", ["img.shop.test", "other.test, .shop.test", "*.shop.test"])
def test_no_proxy_is_matched_by_name(server, fetch, public_names, monkeypatch, entry):
    with listening() as proxy:
        monkeypatch.setenv("http_proxy", proxy.address)
        monkeypatch.setenv("no_proxy", entry)
        server.pages["/a"], proxy.pages[f"{server.address}/a"] = png(8), png(9)
        urls = [f"http://{host}:{server.server_port}/a" for host in ("img.shop.test", "far.test")]
        assert fetch(*urls) == [png(8), png(9)]


def test_which_numbers_are_public():
    private = ["10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fd00::1"]
    wrapped = ["::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "::10.0.0.1"]
    assert not any(map(public.is_public, private + wrapped))
    assert all(map(public.is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"]))
