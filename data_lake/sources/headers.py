"""What people call the columns of their own tables, the likeliest first."""


def _joined(firsts: str, lasts: str) -> list[str]:
    return [f"{first}_{last}" for first in firsts.split() for last in lasts.split()]


_ITEM_ID = ["item_id", "product_id", "sku", "parent_asin", "asin", "item", "product"]
_ITEM_ID += ["article_id", "business_id"]
_USER_ID = ["user_id", "customer_id", "reviewer_id", "user", "customer"]
_USER_ID += _joined("client visitor buyer member shopper", "id")
_RATINGS = ["rating", "stars", "overall", *_joined("star review user", "rating"), "review_score"]
# Only of the row's own event: a date of birth or of shipping is not its time.
_TIMES = ["timestamp", "unix_review_time", "datetime", "created_at", "date", "time"]
_TIMES += _joined(
    "order purchase transaction invoice sale review rating event interaction created",
    "timestamp datetime date time",
)
_TIMES += _joined("ordered purchased sold reviewed rated", "at on")

INTERACTION_HEADERS = {
    "user_id": _USER_ID,
    "item_id": _ITEM_ID,
    "rating": _RATINGS,
    "timestamp": _TIMES,
    "text": ["text", "review_text", "review", "review_body"],
    "split": ["split", "x_label"],
}
ITEM_HEADERS = {
    "item_id": [*_ITEM_ID, "id"],
    "title": ["title", "name", *_joined("product item", "name title")],
    "description": ["description", *_joined("product item", "description")],
    "brand": ["brand", "brand_name", *_joined("product item", "brand")],
    "categories": ["categories", "category", *_joined("product item", "categories category")],
    "image": ["image", "image_url"],
    "available": ["available", "is_available", "in_stock"],
}
