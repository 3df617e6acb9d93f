"""A search in the terminal."""

import re
from typing import TYPE_CHECKING

from .output import show

if TYPE_CHECKING:
    from winnowrec.pipelines.searching import Search

_HELP = "Type the numbers that you like, and -3 to dislike 3. Enter alone goes on; q stops."


def converse(search: Search) -> None:
    print(f"Searching with {search.record.method}. {_HELP}")
    while len(shown := search.shown):
        print(f"\nRound {len(search.record.rounds)}")
        show(shown)
        numbers = _ask(len(shown))
        if numbers is None:
            break
        item_ids = shown["item_id"]
        search.answer(
            [item_ids[n - 1] for n in numbers if n > 0],
            [item_ids[-n - 1] for n in numbers if n < 0],
        )
    else:
        print("\nEvery item has been shown.")
    print(f"\nYou liked {len(search.liked)}. The answers are in the table answers.")
    if len(search.liked):
        show(search.liked)


def _ask(count: int) -> list[int] | None:
    """None to stop."""
    allowed = {f"{sign}{n}" for n in range(1, count + 1) for sign in ("", "+", "-")}
    while True:
        try:
            words = re.findall(r"[^\s,;]+", input("> ").lower())
        except EOFError, KeyboardInterrupt:
            return None
        if words in (["q"], ["quit"]):
            return None
        if allowed.issuperset(words):
            numbers = [int(word) for word in words]
            if not any(-n in numbers for n in numbers):
                return numbers
        print(f"Use 1 to {count}, each either liked or disliked. {_HELP}")
