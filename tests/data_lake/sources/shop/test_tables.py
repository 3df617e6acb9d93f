import gzip
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.sources.image_files import find_images
from winnowrec.data_lake.sources.shop.tables import Reading, TablesSource

CLEAN = "user_id,item_id,rating,timestamp\n007,01,4.5,2024-01-31\n008,02,,2024-02-01\n"
EXPECTED = [("007", "01", 4.5, datetime(2024, 1, 31)), ("008", "02", None, datetime(2024, 2, 1))]


def read(folder, content, name="rows.csv", items=None, **columns):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if items:
        (folder / "items.csv").write_text(items)
    listed = {"items.csv": folder / "items.csv"} if items else {}
    return TablesSource(
        {"interactions": {name: folder / name}, "items": listed}, None, Reading(columns=columns)
    ).read()


def first_columns(raw):
    return raw.interactions.select("user_id", "item_id", "rating", "timestamp").rows()


def dated(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("4.5", "4,5"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",,", ",NULL,"),
        CLEAN.replace("user_id,item_id,rating", " User ID,productId,RATING"),
        CLEAN.replace("rating,timestamp", "Star rating,Order Date"),
        CLEAN.replace("rating,timestamp", "review_score,InvoiceDate"),
        CLEAN.replace("timestamp", "Purchased at,Ship date"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", "::"),
        CLEAN.replace("user_id,", "Kundé,user_id,").replace("\n0", "\né,0").encode("cp1252"),
        "Orders, by user\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        dated("1706659200", "1706745600"),
        dated("1706659200000", "1706745600000"),
        CLEAN.replace("\n", "\r"),
        dated("45322", "45323.0"),
        dated("20240131", "20240201"),
        dated("31/01/2024", "01/02/2024"),
        dated("1/31/24", "2/1/24"),
        dated("31.01.2024", "01.02.2024 00:00"),
        dated("31 Jan 2024", '"February 1, 2024"'),
        dated("2024-01-31T02:00:00+02:00", "2024-02-01T00:00:00.000Z"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_rows(tmp_path, content):
    assert first_columns(read(tmp_path, content)) == EXPECTED


def test_two_kinds_of_id_are_not_mixed_up(tmp_path):
    rows, items = "user_id,SKU\nu,2\n", "product_id,sku,title\n1,2,mug\n2,1,lamp\n"
    with pytest.raises(InputError, match=r"names items by sku.*by product_id.*--map item_id=sku"):
        read(tmp_path, rows, items=items)
    mapped = read(tmp_path, rows, items=items, item_id="sku").items
    assert mapped.filter(item_id="2")["title"].item() == "mug"


def test_gzip_parquet_and_json_lines(tmp_path):
    clean = read(tmp_path, gzip.compress(CLEAN.encode()), "rows [1].csv.gz").interactions
    clean.write_parquet(tmp_path / "written")
    assert (
        first_columns(read(tmp_path, (tmp_path / "written").read_bytes(), "r.parquet")) == EXPECTED
    )
    assert first_columns(read(tmp_path, clean.write_ndjson(), "rows [1].jsonl")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dated("03/01/2024", "01/02/2024"), "line 2.*day first or month first"),
        (dated("2024-01-31", "soon"), "line 3: timestamp 'soon'"),
        (dated("1706659200", "1706745600000"), "seconds and milliseconds"),
        (CLEAN.replace("4.5", "good"), "line 2: rating 'good'"),
        (CLEAN.replace(",02,", ",5.40002E+12,"), "line 3: item_id .* a spreadsheet has rounded"),
        (CLEAN.replace("user_id", "who"), "no column 'user_id'.*--map user_id="),
        (CLEAN.replace("item_id", "movie"), "no column 'item_id'.*--map item_id="),
        (CLEAN.replace("rating", "item_id"), "2 columns called 'item_id'"),
        (CLEAN + "1,2,3,2024-01-01,5\n", "line 4: has 5 cells"),
        ("user_id,item_id,split\n1,2,holdout\n", "'holdout' is not train"),
        ("user_id,item_id\n", "no interactions"),
        ("", "is empty"),
    ],
)
def test_what_is_unclear_gets_a_message_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_mapped_columns_reach_both_files(tmp_path):
    raw = read(
        tmp_path,
        CLEAN.replace("item_id", "movieId"),
        items="movieId,title,genres\n01,Old,\n01,Up, Comedy | Drama|\n02,,\n",
        item_id="movieId",
        categories="genres",
    )
    found = raw.items.select("item_id", "title", "categories").rows()
    assert found == [("01", "Up", ["Comedy", "Drama"]), ("02", None, None)]


def test_mistakes_across_the_two_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="spell ids alike"):
        read(tmp_path, CLEAN, items="item_id\nx1\nx2\n")
    with pytest.raises(InputError, match="no column 'plot'"):
        read(tmp_path, CLEAN, items="item_id\n01\n", description="plot")
    with pytest.raises(InputError, match="Did you mean 'categories'"):
        read(tmp_path, CLEAN, categorie="genres")


def test_no_id_or_cell_names_an_image_outside_its_folder(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for path in (tmp_path / "secret.png", folder / "a.b.JPG", folder / "named.png"):
        path.touch()
    cells = {"a.b": None, "c": "named.png", "../secret": None, "d": "../secret.png"}
    cells |= {"e": str(tmp_path / "secret.png"), "f": "x" * 5000}
    items = pl.DataFrame({"item_id": list(cells), "image": list(cells.values())})
    assert find_images(items, folder, None, 1, lambda addresses: {}) == {
        "a.b": [folder / "a.b.JPG"],
        "c": [folder / "named.png"],
    }


@pytest.mark.parametrize("columns", [{}, {"item_id": "id"}])
def test_a_databases_row_number_is_not_the_item(tmp_path, columns):
    raw = read(tmp_path, "id,user_id,item_id\n1,u,2\n2,u,7\n", items="id\n2\n7\n", **columns)
    assert raw.interactions["item_id"].to_list() == raw.items["item_id"].to_list() == ["2", "7"]


def test_a_workbook_with_a_title_real_dates_and_another_sheet_first(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Orders")
        sheet.write_row(3, 1, ["User ID", "SKU", "Rating", "Date"])
        for line, row in zip((4, 6), EXPECTED, strict=True):
            sheet.write_row(line, 1, row)
        sheet.write_row(7, 1, [1234567890123, 7, 5, datetime(2024, 2, 2, 14, 5)])
    found = first_columns(read(tmp_path, (tmp_path / "book").read_bytes(), "rows.xlsx"))
    assert found == [*EXPECTED, ("1234567890123", "7", 5, datetime(2024, 2, 2, 14, 5))]
