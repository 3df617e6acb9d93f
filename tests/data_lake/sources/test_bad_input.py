"""Malformed rows, damaged archives and the limits."""

import bz2
import gzip
import io
import lzma
import tarfile
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data_lake.sources.dump_files import reviews, source, write
from tests.shops import rows_of
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources import limits
from winnowrec.data_lake.sources.formats import blocks
from winnowrec.data_lake.sources.formats.archives import unpacked
from winnowrec.data_lake.sources.shop.tables import Reading, TablesSource
from winnowrec.data_lake.storage.store import Lake
from winnowrec.models.features.decoding import upright
from winnowrec.pipelines import api

HEADER = "user_id,item_id,rating,timestamp,text"
ROWS = [f"u{n // 10},i{n % 10},5,2024-01-{1 + n % 10:02},fine" for n in range(400)]
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def table(path):
    return TablesSource({"interactions": {path.name: path}}, None, Reading())


def test_a_few_malformed_rows_are_listed_with_their_true_lines(tmp_path):
    bad = [
        "u,i,good,2024-01-01,",
        "u,i,5,soon,",
        "u,i,5,2024-01-01,a,b",
        "u,i",
    ]
    lines = ["Orders", HEADER, 'u0,i99,5,2024-01-01,"two', 'lines"', "", *bad, *ROWS]
    added = api.add("shop", interactions=write(tmp_path / "rows.csv", lines), folder=tmp_path)
    assert (added.summary["interactions"], added.summary["rejected"]) == (401, 4)
    found = rows_of(tmp_path, "SELECT file, line, reason FROM rejected_rows")
    reasons = [
        "rating 'good'",
        "timestamp 'soon'",
        "has 6 cells",
        "timestamp is empty",
    ]
    for (file, line, reason), number, expected in zip(found, range(6, 10), reasons, strict=True):
        assert (file, line, reason[: len(expected)]) == ("rows.csv", number, expected)


def test_past_the_share_nothing_is_added(tmp_path):
    path = write(tmp_path / "rows.csv", [HEADER, *ROWS, *["u,i,good,2024-01-01,"] * 9])
    with pytest.raises(InputError, match=r"line 402: rating 'good'.* 9 of the 409 .* 2%"):
        api.add("shop", interactions=path, folder=tmp_path)
    assert not (tmp_path / "datasets.toml").exists()


def test_a_stray_quotation_mark_never_swallows_rows(tmp_path):
    inches = [f'u,{n},5,2024-01-01,12" pizza' for n in range(2)]
    path = write(
        tmp_path / "rows.csv", [HEADER, inches[0], *ROWS, inches[1], 'u,2,5,2024-01-01,"A" toy']
    )
    assert table(path).texts(pl.Series([0, 401, 402])).to_list() == ['12" pizza'] * 2 + ["A toy"]
    write(path, [HEADER, 'u,i,5,2024-01-01,"open', *ROWS])
    with pytest.raises(InputError, match="line 2: a quotation mark is not closed"):
        table(path).read()


@reusing_fixtures
@given(
    st.lists(
        st.tuples(st.integers(0, 399), st.sampled_from(['{"asin": "cut', "[]", "{}", "", "\0"])),
        max_size=6,
    )
)
def test_each_line_of_a_dump_is_kept_or_rejected(tmp_path, monkeypatch, insertions):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 9000)
    lines = reviews(40)
    for place, line in insertions:
        lines.insert(place, line)
    raw = source(write(tmp_path / "Toys.json.gz", lines)).read()
    assert raw.interactions.select("user_id", "item_id").rows() == [
        (r["reviewerID"], r["asin"]) for r in reviews(40)
    ]
    assert raw.rejected["line"].to_list() == [
        n for n, line in enumerate(lines, 1) if line and isinstance(line, str)
    ]


@reusing_fixtures
@given(
    st.lists(
        st.text('0 ,;|\t"\né', max_size=6).map(lambda text: f"0{text}x"), min_size=1, max_size=20
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["necessary", "always"]),
)
def test_any_ids_come_back_from_any_dialect(tmp_path, monkeypatch, ids, separator, end, quoting):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 40)
    rows = pl.DataFrame({"user_id": ids, "item_id": ids[::-1]})
    rows.write_csv(
        tmp_path / "r.csv", separator=separator, line_terminator=end, quote_style=quoting
    )
    assert table(tmp_path / "r.csv").read().interactions.select(rows.columns).equals(rows)


def tarred(path, members, mode="w"):
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                content = b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("name", "mode", "end"), [("a.tar", "w", 1024), ("a.tar", "w", 5000), ("a.tgz", "w:gz", -300)]
)
def test_an_archive_is_read_whole_or_not_at_all(tmp_path, name, mode, end):
    content = write(tmp_path / "Toys.json", reviews()).read_bytes()
    archive = tarred(tmp_path / name, {"README": b"hello", "data/Toys.json": content}, mode)
    assert len(source(archive).read().interactions) == 120
    archive.write_bytes(archive.read_bytes()[:end])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        source(archive)
    assert len(list(tmp_path.glob("* lake/*/*/README"))) == 1


def zipped_tar(content):
    with ZipFile(buffer := io.BytesIO(), "w") as zipped:
        zipped.writestr("inner.tar", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.tar", bytes),
        ("a.tgz", bytes),
        ("a.tar", gzip.compress),
        ("a.tar.bz2", bz2.compress),
        ("a.tar.xz", lzma.compress),
        ("a.zip", zipped_tar),
    ],
)
def test_a_tar_that_is_cut_anywhere_or_has_a_damaged_header_is_refused(tmp_path, name, pack):
    members = {"empty": b"", "zeros": bytes(1024), "long" * 40: b"x" * 700, "last": b"y" * 512}
    end = 13 * tarfile.BLOCKSIZE  # after the two closing blocks
    whole = tarred(tmp_path / "whole", members).read_bytes()[:end]
    archive, lake, packed = tmp_path / name, Lake.of(tmp_path), pack(whole)
    for damaged in (
        *(pack(whole[:cut]) for cut in range(0, end, tarfile.BLOCKSIZE // 2)),
        *(packed[:-cut] for cut in (1, 4, 20)),
        pack(whole.replace(b"last", b"lost")),
    ):
        archive.write_bytes(damaged)
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            unpacked(archive, lake)
    archive.write_bytes(packed)
    assert {p.name: p.read_bytes() for p in unpacked(archive, lake).glob("[!.]*")} == members


def test_a_compressed_tar_is_held_to_its_checksum(tmp_path):
    whole = tarred(tmp_path / "whole", {"a": b"rating 5"}).read_bytes()
    (tmp_path / "a.tgz").write_bytes(gzip.compress(whole, 0).replace(b"rating 5", b"rating 1"))
    with pytest.raises(InputError, match="CRC"):
        unpacked(tmp_path / "a.tgz", Lake.of(tmp_path))


def test_a_damaged_copy_of_an_archives_file_is_unpacked_again(tmp_path):
    content = write(tmp_path / "Toys.json", reviews()).read_bytes()
    archive = tarred(tmp_path / "toys.tar", {"Toys.json": content})
    [copy] = source(archive).files.values()
    copy.write_bytes(content.partition(b"\n")[2])
    assert len(source(archive).read().interactions) == 120


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    outside = tmp_path / "outside"
    for name in (str(outside), "../../../outside"):
        with pytest.raises(InputError, match="outside itself"):
            source(tarred(tmp_path / "a.tar", {name: b"x"}))
    with pytest.raises(InputError, match="Found no"):
        source(tarred(tmp_path / "a.tar", {"link": str(tmp_path), "link/outside": b"x"}))
    assert not outside.exists()


def test_what_is_past_a_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "long.csv").write_bytes(f"{HEADER}\n".encode() + b"x" * (limits.LONGEST_LINE + 1))
    with pytest.raises(InputError, match="a line of over 16 MB"):
        table(tmp_path / "long.csv").read()
    monkeypatch.setattr(limits, "_FREE_EXPANSION", 0)
    swollen = f"{HEADER}\n".encode() + b"\n" * 2_000_000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(swollen))
    with ZipFile(tmp_path / "a.zip", "w", ZIP_DEFLATED) as zipped:
        zipped.writestr("a.csv", swollen)
    for read in (table(tmp_path / "a.csv.gz").read, lambda: source(tmp_path / "a.zip")):
        with pytest.raises(InputError, match="expands to over 200 times"):
            read()
    Image.new("1", (8100, 8100)).save(tmp_path / "vast.png")
    assert upright(tmp_path / "vast.png", 224) is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"PK\x03\x04\xff", "a zip or Excel file"),
        ("a.xlsx", HEADER.encode(), "not a zip file"),
        ("a.csv.gz", HEADER.encode(), "Not a gzipped file"),
        ("a.json", b'[{"user_id": 1}]', "one JSON array"),
        ("a.parquet", HEADER.encode(), "Cannot read"),
    ],
)
def test_a_file_of_another_kind_is_named_so(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        table(tmp_path / name).read()
