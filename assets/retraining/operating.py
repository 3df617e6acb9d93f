"""What an operator does by hand: roll back, or forget a person."""

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.ingest.dataset_gate import too_much_lost
from winnowrec.assets.outcomes.tracking import track
from winnowrec.assets.serving.listing import listed
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError, NotFoundError
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import CHAMPION, LISTS, Serving
from winnowrec.data_lake.records.stage_records import ListsRecord
from winnowrec.data_lake.storage.erasing import Erased, erase, knows
from winnowrec.data_lake.storage.store import WEIGHTS
from winnowrec.models.recommenders import registry


def rollback(context: RunContext) -> str:
    """Returns the run that serves now. It reads none of the files, which may be at fault."""
    lake, serving = context.lake, Serving(context.lake, context.name)
    # Before the wait for the lock: a champion that is published meanwhile goes too.
    champions = serving.state().champions
    with serving.editing() as state:
        if len(champions) < 2 or not state.lists:
            raise InputError(f"{context.name} has no earlier champion to go back to.")
        restored, left = (lake.get(CHAMPION, key) for key in champions[-2:])
        if not (restored.folder / WEIGHTS).exists():
            raise InputError(
                "The champion before this one lost its weights when a person was forgotten. "
                f"Remove the file at fault instead, and retrain: winnowrec run {context.name}"
            )
        state.champions, state.accepted_rows, record = champions[:-1], None, RunRecord.of(restored)
        inputs = lake.get_all(ListsRecord.of(lake.get(LISTS, state.lists)).inputs)
        if too_much_lost(context, state, inputs["interactions"]):
            inputs = {name: lake.get(*record.inputs[name]) for name in inputs}
        state.lists = listed(context, restored, inputs).artifact.key
        state.is_held, state.as_of = True, now()
        reason = f"From {RunRecord.of(left).run_id}. It holds until new rows pass the data gate."
        state.note("operator", "rolled back", record.model, reason, run_id=record.run_id)
    track(context)
    return record.run_id


def forget(context: RunContext, user_id: str, force: bool) -> Erased:
    from winnowrec.models.recommenders.base import BasketRecommender

    def is_personal(model: str) -> bool:
        """A plug-in that is no longer installed may have had a vector for each user."""
        is_known = model in registry.registered()
        return not is_known or not issubclass(registry.model_type(model), BasketRecommender)

    with context.lake.alone():
        if not force and not knows(context.lake, context.name, user_id):
            raise NotFoundError(
                f"The lake has nothing of the user {user_id[:60]!r} in {context.name}, so nothing "
                "is erased. Check the id. To keep it out of files still to come, add --force."
            )
        return erase(context.lake, context.name, user_id, is_personal)
