"""What decides a dataset's lists, but for their champion and data."""

from pydantic_core import to_jsonable_python

from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.settings import ListSettings
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import Artifact


def code() -> str:
    return code_digest(f"{__package__}.listing", f"{__package__}.list_parts")


def setup_of(context: RunContext) -> str:
    settings = context.settings("recommendations", ListSettings)
    return digest(to_jsonable_python([settings, context.dataset.rules, code()]))


def holds_repeats(context: RunContext, run: Artifact) -> bool:
    """Whether `for_you` does: as the setting says, or else if the run's rows count repeats."""
    stated = context.settings("recommendations", ListSettings).allow_repeats
    if stated is not None:
        return stated
    rows = context.lake.get(*RunRecord.of(run).inputs["interactions"])
    return SplitRecord.of(rows).counts_repeats
