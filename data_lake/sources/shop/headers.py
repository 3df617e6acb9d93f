"""What people call the columns of their own tables, the likeliest first."""


def _joined(firsts: str, lasts: str) -> list[str]:
    return [f"{first}_{last}" for first in firsts.split() for last in lasts.split()]


_ITEM_ID = ["item_id", "product_id", "sku", "parent_asin", "asin", "item", "product"]
_ITEM_ID += _joined("article business movie book track song artist anime game recipe video", "id")
_ITEM_ID += [*_joined("stock product item", "code"), *_joined("product item variant", "sku")]
_ITEM_ID += ["isbn"]
_USER_ID = ["user_id", "customer_id", "reviewer_id", "user", "customer"]
_USER_ID += [*_joined("client visitor buyer member shopper", "id"), "customer_no"]
_USER_ID += ["customer_email", "billing_email", "email"]
_RATINGS = ["rating", "stars", "overall", *_joined("star review user book", "rating")]
_RATINGS += ["review_score"]
# Only of the row's own event: a date of birth or of shipping is not its time. In a joined export
# `created_at` may be the customer's, so it goes after the order's.
_EVENTS = "order purchase transaction invoice sale review rating event interaction"
_TIMES = ["timestamp", "unix_review_time", *_joined(_EVENTS, "timestamp datetime date")]
_TIMES += [*_joined("ordered purchased sold reviewed rated placed", "at on"), "t_dat", "datetime"]
_TIMES += ["date", *_joined(_EVENTS, "time"), *_joined("created", "at timestamp datetime date")]
_TIMES += ["time", "created_time"]
_SESSION_ID = [
    "session_id",
    "session",
    "user_session",
    *_joined("visit anonymous user_pseudo", "id"),
]
_EVENT_TYPES = _joined("event action interaction behavior behaviour", "type")
_TITLES = [*_joined("product item", "name title"), "prod_name"]
_PRICES = ["price", *_joined("unit item product", "price")]

DUMP_HEADERS = {
    "user_id": _USER_ID,
    "item_id": _ITEM_ID,
    "rating": _RATINGS,
    "timestamp": _TIMES,
    "text": ["text", "review_text", "review", "review_body"],
    "split": ["split", "x_label"],
}
INTERACTION_HEADERS = DUMP_HEADERS | {
    "time_of_day": ["time", *_joined(_EVENTS, "time")],
    "order_id": [*_joined("order invoice transaction basket receipt", "id no number"), "invoice"],
    "session_id": _SESSION_ID,
    "event": ["event", *_EVENT_TYPES, "event_name"],
    "quantity": ["quantity", "qty", "units", "plays", *_joined("play listen", "count")],
    "price": _PRICES,
    "status": ["order_status", "financial_status", "status"],
    "title": [*_TITLES, "description", "title"],
}
ORDER_HEADERS = {
    **{
        role: INTERACTION_HEADERS[role]
        for role in ("user_id", "timestamp", "time_of_day", "status")
    },
    "order_id": [*INTERACTION_HEADERS["order_id"], "id"],
}
ITEM_HEADERS = {
    "item_id": [*_ITEM_ID, "id", "handle"],
    "other_id": ["id"],
    "group_id": ["group_id", "item_group_id", *_joined("parent", "id sku"), "parent", "handle"],
    "title": ["title", "name", *_TITLES, *_joined("movie book", "title")],
    "description": ["description", *_joined("product item", "description"), "detail_desc",
        "overview"],
    "brand": ["brand", "brand_name", *_joined("product item", "brand"), "vendor"],
    "categories": [
        "categories", "category", *_joined("product item", "categories category"), "category_l1",
        "genres", "genre", "category_name", "product_group_name",
    ],
    "subcategories": ["subcategory", "subcategories", "category_l2", "product_type_name"],
    "image": ["image", "image_url", "images", "image_link", "image_src"],
    "available": ["available", "is_available", "in_stock", "stock_status", "availability", "stock"],
    "price": [*_PRICES, "regular_price"],
}  # fmt: skip

# Shop systems' exports, each known by one of its headers. Their spellings replace the usual ones.
ORDER_EXPORTS = {
    "Lineitem name": {  # Shopify
        "order_id": ["Name"], "timestamp": ["Created at"],
        "item_id": ["Lineitem sku", "Lineitem name"],
        "title": ["Lineitem name"], "quantity": ["Lineitem quantity"], "price": ["Lineitem price"],
        "cancelled_at": ["Cancelled at"], "name_as_id": ["Lineitem name"],
    },
    "Email (Billing)": {  # WooCommerce, by Advanced Order Export
        "user_id": ["Email (Billing)"], "item_id": ["SKU", "Product Id", "Item Name"],
        "title": ["Item Name", "Name"], "quantity": ["Quantity (- Refund)", "Quantity"],
        "price": ["Item Cost"], "name_as_id": ["Item Name", "Name"],
    },
    "Product Item SKU": {  # WooCommerce, by WebToffee; its customer_id is 0 for every guest
        "user_id": ["customer_email", "billing_email"], "item_id": ["Product Item SKU"],
        "title": ["Product Item Name"], "quantity": ["Product Item Quantity"],
        "name_as_id": ["Product Item Name"],
    },
}  # fmt: skip
ITEM_EXPORTS = {
    "Variant Price": {  # Shopify
        "item_id": ["Variant SKU", "Handle"], "description": ["Body (HTML)"],
        "price": ["Variant Price"], "subcategories": ["Type"],
        "available": ["Variant Inventory Qty"], "published": ["Published"],
        "status": ["Status"], "tracker": ["Variant Inventory Tracker"],
        "policy": ["Variant Inventory Policy"],
    },
    "Visibility in catalog": {  # WooCommerce
        "sale_price": ["Sale price"], "published": ["Published"],
    },
}  # fmt: skip
