"""A generated shop with planted tastes and habits. Nothing in it is real."""

FILES = {"interactions": "order_lines.csv", "items": "products.csv", "images": "images"}
