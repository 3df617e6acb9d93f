import io
import time
from contextlib import suppress
from threading import Barrier

import pytest
from PIL import Image

from tests.data_lake.sources.dumps import reviews, write
from winnowrec.assets.stages.chain import Chain
from winnowrec.assets.stages.pictures import picture_files
from winnowrec.data_lake.web import linked_pictures, public
from winnowrec.pipelines import api

ALLOWED = {"private_hosts": "127.0.0.1"}


def png(side=8):
    Image.new("RGB", (side, side)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.fixture
def fetched(tmp_path):
    """Which of the items, one for each address, get a picture. The eleventh is outside the core."""

    def fetch(addresses, **settings):
        meta = [{"asin": f"B{n:09}", "image": [address]} for n, address in enumerate(addresses)]
        write(tmp_path / "toys" / "meta_Toys.json", meta)
        write(tmp_path / "toys" / "Toys.json", reviews() + reviews(1, 11))
        api.add("toys", tmp_path / "toys", folder=tmp_path)
        return sorted(int(item[1:]) for item in picture_files(Chain(tmp_path, "toys", settings)))

    return fetch


def test_each_kind_of_missing_picture_is_remembered(server, fetched, monkeypatch):
    def trickle(request):
        request.reply(200, Content_Length=100)
        with suppress(OSError):
            for _ in range(100):
                request.wfile.write(b"x")
                time.sleep(0.1)

    monkeypatch.setattr(linked_pictures, "LARGEST_PICTURE", 1000)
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


def test_a_damaged_picture_is_fetched_again(server, fetched, tmp_path):
    server.pages |= {"/a": png(8), "/b": png(9)}
    addresses = [server.address + path for path in server.pages]
    fetched(addresses, **ALLOWED)
    [copy] = (p for p in tmp_path.glob("**/pictures/*/*") if p.read_bytes() == png(9))
    copy.write_bytes(png(9)[:-20])
    server.asked.clear()
    assert (fetched(addresses, **ALLOWED), server.asked) == ([0, 1], ["/b"])
    assert copy.read_bytes() == png(9)


def test_pictures_are_fetched_at_once(server, fetched):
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


def test_which_numbers_are_public():
    private = ["10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fd00::1"]
    wrapped = ["::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "::10.0.0.1"]
    assert not any(map(public.is_public, private + wrapped))
    assert all(map(public.is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"]))
