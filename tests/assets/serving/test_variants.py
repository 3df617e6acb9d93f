"""Which items are one product."""

import polars as pl
import pytest

from winnowrec.assets.serving.variants import family_numbers


@pytest.mark.parametrize(
    ("first", "second", "are_variants"),
    [
        ("ALARM CLOCK BAKELIKE RED ", "Ivory alarm clock, Bakelike", True),
        ("Shirt - Navy / XL", "Shirt - Light Blue / S", True),
        ("Black and white mug 250ml", "Mug, large, 0.5 l", True),
        ("Boot size 42", "Boot size 43", True),
        ("Red mug", "Red teapot", False),
        ("Rose teacup", "Teacup", False),
        ("Toy Story 2", "Toy Story 3", False),
        ("Orange", "Cream", False),
        (None, None, False),
    ],
)
def test_titles_are_compared_without_colours_and_sizes(first, second, are_variants):
    items = pl.DataFrame({"title": [first, second, "Lamp"]})
    assert family_numbers(items).to_list() == ([0, 0, -1] if are_variants else [-1, -1, -1])


def test_a_group_goes_before_the_title():
    items = pl.DataFrame({"title": ["Red mug", "Cup", "Blue mug"], "group_id": ["a", "a", "b"]})
    assert family_numbers(items).to_list() == [0, 0, -1]
