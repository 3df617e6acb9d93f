"""What the commands say of the API's results."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .output import printable, show

if TYPE_CHECKING:
    from winnowrec.pipelines import api

_AFTER_DEMO = """
Try next, after `source .venv/bin/activate` if you used make:
  winnowrec sql "SELECT model, metric, k, value FROM metrics WHERE split = 'test'"
  winnowrec recommend demo --items {item}
  winnowrec serve                                  # interactive search, in a browser
  dagster asset materialize --select robustness    # then: winnowrec report
  winnowrec add NAME PATH && winnowrec run NAME    # your own data
  dagster dev                                      # the asset graph, in a browser"""


def show_added(name: str, added: api.Added) -> None:
    print(*map(printable, _added_lines(name, added)), sep="\n")


def _added_lines(name: str, added: api.Added) -> Iterator[str]:
    def said(pattern: str) -> str:
        return pattern.format(**added.summary)

    yield f"{'Replaced' if added.replaced else 'Added'} {name} ({added.format}): " + said(
        "{users:,} users, {items:,} items, {interactions:,} interactions."
    )
    yield from (f"  {role.replace('_', ' ')}: {path.name}" for role, path in added.files.items())
    if added.summary["drops"] > 1:
        yield said("  That is the last of {drops:,} feed files, which are all used.")
    if added.unused:
        yield f"  not used: {', '.join(path.name for path in added.unused)[:300]}"
    if added.summary["rejected"]:
        yield said("Rejected {rejected:,} malformed rows: winnowrec sql 'FROM rejected_rows'")
    yield from (f"Left out {count:,} {what}." for what, count in added.summary["left_out"].items())
    yield said("Dropped {repeats:,} repeats and {outside_core:,} rows outside the {core}-core.")
    yield said("Split {split_method}: {train:,} train, {valid:,} valid, {test:,} test.")
    yield f"Beside the ids, the rows have: {', '.join(added.summary['columns']) or 'nothing'}."
    for role, columns in added.summary["unread_columns"].items():
        if columns:
            yield f"Not read from the {role}, unless you --map them: {', '.join(columns)[:300]}."
    yield said("{with_title:,} items have a title.")
    if added.summary["dislikes"]:
        yield said("{dislikes:,} rows rated under {like_threshold:g} are dislikes, not likes.")
    yield f"Next: winnowrec run {name}"


def show_run(result: api.RunResult) -> None:
    for name, swept in result.experiments.items():
        for title, table in swept.tables.items():
            print(f"\n{title}:")
            show(table)
        verdict = f"incomplete, {swept.failed:,} failed" if swept.failed else "complete"
        print(f"\n{name}: {swept.trials:,} trials, {swept.trained:,} run now; {verdict}.")
    print(
        f"Computed: {', '.join(result.computed) or 'nothing'}. Cached: {len(result.cached)} assets."
    )
    if result.modalities:
        print(f"Item modalities: {', '.join(result.modalities)}.")
    if len(result.metrics):
        print("\nTest metrics:")
        show(result.metrics)
    if "rmse" in result.metrics.columns:
        print("A model with an rmse is chosen to predict ratings, not to rank.")


def show_demo_list(user_id: str, listed: api.Recommendation) -> None:
    whose = f"{listed.model}'s list for {printable(user_id)}"
    print(f"\nThe shop and its shoppers are generated. {whose}:")
    show(listed.items)
    print(_AFTER_DEMO.format(item=shlex.quote(printable(listed.items["item_id"][0]))))
