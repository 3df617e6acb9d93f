"""Invented rows under the headers of shop systems' exports, read with no option."""

import json

import polars as pl
import pytest

from winnowrec.data_lake.sources.formats.numbers import as_amounts
from winnowrec.data_lake.sources.shop.tables import Reading, TablesSource

SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at,Vendor,Id
#1,a@example.org,paid,2024-01-02 10:00:00 -0500,2,Top - Small,20.00,TOP-S,,Acme,91
#1,,,,1,Scarf - Red,9.50,,,Acme,
#2,,paid,2024-01-03 10:00:00 -0500,1,Top - Large,22.00,TOP-L,,Acme,92
#3,b@example.org,refunded,2024-01-04 10:00:00 -0500,1,Top - Small,20.00,TOP-S,,Acme,93
#3,b@example.org,,2024-01-04 10:00:00 -0500,1,Top - Large,22.00,TOP-L,,Acme,
"""
SHOPIFY_PRODUCTS = """\
Handle,Title,Body (HTML),Vendor,Type,Published,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status
top,Top,<p>Soft</p>,Acme,Shirts,true,Small,TOP-S,shopify,"1,200",deny,20,a.png,active
top,,,,,,Large,TOP-L,shopify,0,deny,22,,
top,,,,,,,,,,,,b.png,
scarf,Scarf,,Acme,Wraps,true,Red,,,0,deny,9.5,,active
scarf,,,,,,Blue,,,0,deny,11,,
cap,Cap,,Acme,Hats,true,Small,CAP-S,shopify,5,deny,5,,draft
cap,,,,,,Large,CAP-L,shopify,5,deny,5,,
"""
WOO_ORDERS = """\
"Order Number","Order Status","Order Date","Email (Billing)",SKU,"Item #","Item Name","Quantity (- Refund)","Item Cost"
7,Completed,"2024-01-02 10:00",a@example.org,tee-red,1,"Tee - Red",2,20
7,Completed,"2024-01-02 10:00",a@example.org,,2,Album,1,"1.299,50"
8,Failed,"2024-01-03 10:00",b@example.org,tee-red,1,"Tee - Red",1,20
"""
WOO_WIDE_ORDERS = """\
order_id,order_date,status,customer_id,customer_email,"Product Item 1 Name","Product Item 1 id","Product Item 1 SKU","Product Item 1 Quantity","Product Item 2 Name","Product Item 2 id","Product Item 2 SKU","Product Item 2 Quantity"
7,2024-01-02 10:00:00,completed,0,a@example.org,Tee - Red,45,tee-red,2,Album,46,,1
8,2024-01-03 10:00:00,wc-failed,0,b@example.org,Tee - Red,45,tee-red,1,,,,
"""
WOO_PRODUCTS = """\
ID,Type,SKU,Name,Published,"Visibility in catalog",Description,"In stock?",Stock,"Sale price","Regular price",Categories,Images,Parent
44,variable,tee,Tee,1,visible,Cotton,1,,,,"Clothing > Tees, Gifts","https://x.example/a.png, https://x.example/b.png",
45,variation,tee-red,"Tee - Red",1,visible,,backorder,,18,20,,,tee
46,simple,,Album,0,visible,,1,,,15,Music,,
"""


def read(folder, rows, items=None, name="rows.csv"):
    tables = {}
    for role, file, text in (("interactions", name, rows), ("items", "items.csv", items)):
        if text:
            (folder / file).write_text(text)
            tables[role] = {file: folder / file}
    return TablesSource(tables, None, Reading()).read()


def test_shopify(tmp_path):
    raw = read(tmp_path, SHOPIFY_ORDERS, SHOPIFY_PRODUCTS)
    assert raw.interactions.select("user_id", "item_id", "order_id", "quantity").rows() == [
        ("a@example.org", "TOP-S", "#1", 2), ("a@example.org", "Scarf - Red", "#1", 1), (None, "TOP-L", "#2", 1),
    ]  # fmt: skip
    assert raw.interactions["timestamp"].dt.hour().to_list() == [15] * 3
    columns = "item_id", "title", "group_id", "categories", "price", "available"
    assert sorted(raw.items.select(columns).rows()) == [
        ("CAP-L", "Cap", "cap", ["Hats"], 5, False),
        ("CAP-S", "Cap", "cap", ["Hats"], 5, False),
        ("Scarf - Red", "Scarf", "scarf", ["Wraps"], 9.5, True),
        ("TOP-L", "Top", "top", ["Shirts"], 22, False),
        ("TOP-S", "Top", "top", ["Shirts"], 20, True),
    ]
    large = raw.items.filter(item_id="TOP-L").row(0, named=True)
    assert (large["description"], json.loads(large["attributes"])) == (
        "Soft",
        {"Option1 Value": "Large"},
    )


@pytest.mark.parametrize("orders", [WOO_ORDERS, WOO_WIDE_ORDERS])
def test_woocommerce(tmp_path, orders):
    raw = read(tmp_path, orders, WOO_PRODUCTS)
    assert raw.interactions.select("user_id", "item_id", "order_id", "quantity").rows() == [
        ("a@example.org", "tee-red", "7", 2), ("a@example.org", "Album", "7", 1),
    ]  # fmt: skip
    assert raw.items.select("item_id", "group_id", "categories", "price", "available").rows() == [
        ("tee", "tee", ["Clothing", "Tees", "Gifts"], None, True),
        ("tee-red", "tee", ["Clothing", "Tees", "Gifts"], 18, True),
        ("Album", None, ["Music"], 15, False),
    ]
    assert raw.items["image"].list.len().to_list() == [2, 2, None]


def test_amazon_personalize(tmp_path):
    rows = "USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP,DISCOUNT\n1,a,AddToCart,1700000000,No\n"
    items = "ITEM_ID,PRICE,CATEGORY_L1,CATEGORY_L2,PRODUCT_NAME,PRODUCT_DESCRIPTION\na,3.5,home,mugs,Mug,Blue\n"
    raw = read(tmp_path, rows, items)
    assert raw.interactions.select("user_id", "event").rows() == [("1", "AddToCart")]
    assert raw.items.select("title", "description", "categories", "price").rows() == [
        ("Mug", "Blue", ["home", "mugs"], 3.5)
    ]


def test_titles_and_prices_come_from_the_lines_where_there_is_no_items_file(tmp_path):
    lines = [
        "1,a,MUG,6,2.5,7.0",
        "2,a,MUG,1,2.5,",
        "3,a,MUG,1,9,8.0",
        "C4,a,damaged,-1,0,",
        "5,b,,1,£1.25,8.0",
    ]
    raw = read(
        tmp_path,
        "\n".join(["InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID", *lines]),
    )
    assert raw.items.select("item_id", "title", "price").rows() == [
        ("a", "MUG", 2.5),
        ("b", None, 1.25),
    ]
    remarks = "\n".join(["user_id,item_id,description", *(f"{n},a,I think {n}" for n in range(9))])
    assert read(tmp_path, remarks).items["title"].count() == 0


def test_an_order_in_json_gives_a_row_for_each_of_its_lines(tmp_path):
    order = {"order_id": 1, "customer": {"user_id": 7}, "tags": [{"a": 1}, {"a": 2}]}
    order["products"] = [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 1}]
    raw = read(tmp_path, json.dumps(order), name="orders.jsonl")
    assert raw.interactions.select("user_id", "item_id", "quantity").rows() == [
        ("7", "a", 2),
        ("7", "b", 1),
    ]


def test_amounts_as_people_write_them():
    written = {
        "1,200": 1200,
        "2,55": 2.55,
        "$1,299.50": 1299.5,
        "1.299,50 €": 1299.5,
        "1 200": 1200,
    }
    written |= {
        "12-": -12,
        "(3)": -3,
        "-£2": -2,
        "４": 4,
        "#DIV/0!": None,
        "$.99": 0.99,
        "Rs. 5": 5,
        "1.299 €": 1299,
        "n/a": None,
        "inf": None,
    }
    assert as_amounts(pl.Series(list(written))).to_list() == list(written.values())


def test_a_row_of_totals_is_no_item(tmp_path):
    raw = read(tmp_path, "user_id,sku\nu,a\n", "sku,price\na,1\nb,2\nTotal,3\n")
    assert raw.items["item_id"].to_list() == ["a", "b"]


def feed(folder, *files, orders=None, **reading):
    texts = {f"{number}.csv": text for number, text in enumerate(files)}
    tables = {"interactions": texts, "orders": {"orders.csv": orders} if orders else {}}
    for name, text in (*texts.items(), *tables["orders"].items()):
        (folder / name).write_text(text)
    paths = {role: {name: folder / name for name in names} for role, names in tables.items()}
    return TablesSource(paths, None, Reading(**reading)).read()


def test_exports_may_overlap_and_a_later_one_may_cancel_a_line(tmp_path):
    header = "order_id,user_id,sku,date,status\n"
    first = "1,u,a,2024-01-01,paid\n" * 2 + "2,u,b,2024-01-02,paid\n2,u,c,2024-01-02,paid\n"
    second = "2,u,b,2024-01-02,paid\n2,u,c,2024-01-02,Returned\n3,u,b,2024-01-03,paid\n"
    raw = feed(tmp_path, header + first, header + second)
    assert raw.interactions.select(pl.concat_str("order_id", "item_id")).to_series().to_list() == [
        "1a",
        "1a",
        "2b",
        "3b",
    ]
    assert sorted(raw.left_out.values()) == [1, 2]


def test_lines_take_their_orders_user_time_and_status(tmp_path):
    orders = "id,customer_id,created_at,status\n1,u,2024-01-01,paid\n2,,2024-01-02,paid\n3,v,2024-01-03,cancelled\n"
    raw = feed(tmp_path, "order_id,sku\n1,a\n2,b\n3,c\n4,d\n", orders=orders)
    assert raw.interactions.select("user_id", "item_id", pl.col("timestamp").dt.day()).rows() == [
        ("u", "a", 1),
        (None, "b", 2),
    ]


@pytest.mark.parametrize(
    "reading", [{"columns": {"user_id": "0", "item_id": "1"}}, {"header": ["user_id", "item_id"]}]
)
def test_numbered_columns_are_a_header(tmp_path, reading):
    assert feed(tmp_path, "0,1\n7,8\n", **reading).interactions["item_id"].to_list() == ["8"]


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        (["1,a,1,failed\n", "1,a,1,completed\n"], [("a", 1)]),
        (["1,a,1,returned\n1,b,1,\n"], [("b", 1)]),
        (["1,a,3,paid\n1,a,-1,refunded\n"], [("a", 3), ("a", -1)]),
        ([",a,1,declined\n,b,1,paid\n"], [("b", 1)]),
    ],
)
def test_a_lines_latest_status_counts(tmp_path, files, kept):
    texts = (
        f"user_id,order_id,sku,qty,status\n{''.join(f'u,{row}' for row in rows.splitlines(True))}"
        for rows in files
    )
    assert feed(tmp_path, *texts).interactions.select("item_id", "quantity").rows() == kept


def test_a_session_is_the_users_who_logs_in_during_it(tmp_path):
    header = "user_id,user_pseudo_id,sku\n"
    raw = feed(tmp_path, f"{header},s,a\nu,s,b\n,t,c\n,x,d\n", f"{header}v,t,e\n")
    assert raw.interactions["user_id"].to_list() == ["u", "u", "v", None, "v"]


def test_stock_in_words(tmp_path):
    said = {"Sold out until 2025-03-01": False, "In stock (5)": True, "Pre-order (2 weeks)": True}
    said |= {
        "https://schema.org/OutOfStock": False,
        "0 in stock": False,
        ">10": True,
        "-2": False,
        "Yes.": True,
    }
    items = pl.DataFrame({"sku": list(map(str, range(len(said)))), "availability": list(said)})
    assert read(tmp_path, "user_id,sku\nu,1\n", items.write_csv()).items[
        "available"
    ].to_list() == list(said.values())
