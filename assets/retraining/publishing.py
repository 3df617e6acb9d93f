"""Choose the champion and publish it with its lists, in one step."""

from contextlib import suppress
from dataclasses import dataclass, replace

from winnowrec.assets.cache.context import Result, RunContext, stage
from winnowrec.assets.cache.settings import STAGE_SETTINGS, ChampionSettings, model_scopes, resolve
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.ingest.dataset_gate import require_little_lost
from winnowrec.assets.serving.listing import listed
from winnowrec.assets.training.recipe import code
from winnowrec.data_lake.clock import now
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.live.store import LiveStore
from winnowrec.data_lake.records.runs import RunRecord
from winnowrec.data_lake.records.serving import (
    CHAMPION,
    KEPT_CHAMPIONS,
    LISTS,
    Decision,
    Serving,
    State,
)
from winnowrec.data_lake.storage.files import digest
from winnowrec.data_lake.storage.store import ALTERED, WEIGHTS, Artifact, Lake
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders import registry

from .candidates import Candidate, window_setup
from .continuation import Continuation
from .model_gate import SIMPLE_RIVALS, check, contest, refusal

_NOT_READ_IN_SERVING = ("evaluation", "user_neighbours")


@dataclass(frozen=True)
class Winner:
    champion: Artifact
    decisions: list[Decision]
    """Its own comes last."""


def is_trial(context: RunContext) -> bool:
    """Whether the run has one-off settings that would change what is served."""
    scopes = {s: kind for s, kind in STAGE_SETTINGS.items() if s not in _NOT_READ_IN_SERVING}
    candidates = context.settings("champion", ChampionSettings).candidates
    return not context.is_own(scopes | {m: registry.model_type(m).config_type for m in candidates})


@stage
def champion(context: RunContext) -> Result:
    """Trains nothing unless the rows, the items' content or the candidates' settings are new.

    The state is locked only to publish, so a rollback does not wait for the training.
    """
    serving = Serving(context.lake, context.name)
    if is_trial(context):
        context.log("These settings are for this run alone, so nothing is published.")
        return Result(CHAMPION, _winner(context, serving.state()).champion, computed=True)
    version = ingestion.raw_data(context).artifact.table_digest("interactions")
    with context.lake.lock(f"retraining-{context.name}"):
        state, winner = serving.state(), None
        is_held = state.is_held and (state.contest_rows == version or not _has_new_rows(context))
        if is_held and not _is_damaged(context.lake, state):
            context.log("The champion that was rolled back to holds until there are new rows.")
        elif not _is_overtaken(context, state) and (winner := successor(context, state)):
            _latest_lists(context, winner.champion)
        with serving.editing() as state:
            if _is_overtaken(context, state):
                context.log("What is served has changed since this run began, so it stays.")
                state.contest_rows = version if state.is_held else state.contest_rows
                winner = None
            elif winner:
                _promote(context, state, winner)
                state.contest, state.contest_rows = _setup(context), version
            return Result(CHAMPION, context.lake.get(CHAMPION, state.champions[-1]), bool(winner))


def recommendations(context: RunContext) -> Result:
    """The champion's lists for the latest rows and the items on offer."""
    chosen = champion(context)  # a new champion comes with its lists
    if is_trial(context):
        result = _latest_lists(context, chosen.artifact)
        context.log(f"The lists of these settings are in {result.artifact.folder}")
        return result
    with Serving(context.lake, context.name).editing() as state:
        if _is_overtaken(context, state):
            return Result(LISTS, context.lake.get(LISTS, str(state.lists)), computed=False)
        result = _relist(context, state)
    return replace(result, computed=result.computed or chosen.computed)


def successor(context: RunContext, state: State) -> Winner | None:
    """None if the champion is up to date."""
    if not state.champions:
        return _winner(context, state)
    if unfit := _unfitness(context, state):
        require_little_lost(context, state)
        return _winner(context, state, refusal(unfit))
    continuation = Continuation(context, context.lake.get(CHAMPION, state.champions[-1]))
    if not continuation.is_needed:
        return None
    require_little_lost(context, state)
    try:
        if (made := check(continuation)).decision == "rejected":
            return _winner(context, state, made)
        continued = continuation.trained()
    except ModelError as error:
        return _winner(context, state, refusal(f"It failed. {error}"))
    made.run_id = RunRecord.of(continued).run_id
    context.log(f"{made.subject} is {made.decision}. {made.reason}")
    return Winner(continued, [made])


def _unfitness(context: RunContext, state: State) -> str | None:
    """Why the champion can neither stay nor continue, whatever the new rows are."""
    lake = context.lake
    if _is_damaged(lake, state):
        return "It is damaged, or has lost its weights."
    if state.is_held:
        return "It was rolled back to."
    record = RunRecord.of(lake.get(CHAMPION, state.champions[-1]))
    is_same_model = record.model in registry.registered() and record.code == code(record.model)
    if not is_same_model or state.contest != _setup(context):
        return "The settings, the candidates or the code have changed."
    if any((part.folder / ALTERED).exists() for part in lake.get_all(record.inputs).values()):
        return "It has learned from a person who is now forgotten."
    return None


def _setup(context: RunContext) -> str:
    """A digest of what decides a contest, but for the data."""
    settings = context.settings("champion", ChampionSettings)
    models = {m: [code(m), context.values(model_scopes(m))] for m in settings.candidates}
    return digest([list(models.items()), settings.margin, window_setup(context)])


def _has_new_rows(context: RunContext) -> bool:
    """Since the served lists were made. Live events end no hold, nor do rows that only go."""
    served = Serving(context.lake, context.name).inputs().get("interactions")
    if not served or served.damaged_files():
        return True
    parts, pair = (served, ingestion.interactions(context).artifact), ["user_id", "item_id"]
    then, rows = (part.read("events", *pair, "timestamp") for part in parts)
    live = LiveStore(context.lake, context.name)
    sent = live.events(live.last_event(now()))
    rows = rows.join(sent, ["item_id", "timestamp"], "anti")
    is_later = rows["timestamp"] > then["timestamp"].sort()[-1:]
    return is_later.any() or len(rows.join(then, pair, "anti", nulls_equal=True)) > 0


def _is_overtaken(context: RunContext, state: State) -> bool:
    """By a rollback, an `add` or a later run."""
    return context.started_at < state.as_of <= now()


def _is_damaged(lake: Lake, state: State) -> bool:
    """Whether the champion, or anything that it is loaded from, has to be made again."""
    serving = lake.find(CHAMPION, state.champions[-1])
    if not serving or not (serving.folder / WEIGHTS).exists():
        return True
    inputs = [lake.find(*place) for place in RunRecord.of(serving).inputs.values()]
    return any(not part or part.damaged_files() for part in (serving, *inputs))


def _candidates(context: RunContext) -> list[Candidate]:
    models = dict.fromkeys(context.settings("champion", ChampionSettings).candidates)
    return [Candidate.of(context, model, "candidate") for model in models]


def _winner(context: RunContext, state: State, refused: Decision | None = None) -> Winner:
    """Of a full training. `refused` says why the champion does not continue."""
    if refused:
        context.log(f"The champion does not continue, so a full training follows. {refused.reason}")
    candidates = _candidates(context)
    rivals = [Candidate.of(context, model, "baseline") for model in SIMPLE_RIVALS]
    fallbacks = [*_champions_settings(context, state), *rivals]
    others: list[Candidate] = []
    for fallback in fallbacks:
        if all(fallback.key != other.key for other in (*candidates, *others)):
            others.append(fallback)
    margin = context.settings("champion", ChampionSettings).margin
    best, decisions = contest(candidates, others, margin)
    refitted = best.refitted()
    decisions[-1].run_id = RunRecord.of(refitted).run_id
    if state.champions[-1:] == [refitted.key]:
        decisions[-1].decision = "kept"
    for made in decisions:
        verdict = "first" if made is decisions[-1] and is_trial(context) else made.decision
        context.log(f"{made.subject} is {verdict}. {made.reason}")
    return Winner(refitted, [refused, *decisions] if refused else decisions)


def _promote(context: RunContext, state: State, winner: Winner) -> None:
    if not state.champions:
        state.feed_files = list(ingestion.admitted_files(context))
        state.admit(state.feed_files)
    if state.champions[-1:] != [winner.champion.key]:
        state.champions = [*state.champions, winner.champion.key][-KEPT_CHAMPIONS:]
    state.decisions += winner.decisions
    state.is_held, state.accepted_rows = False, None
    _relist(context, state)


def _champions_settings(context: RunContext, state: State) -> list[Candidate]:
    """None if an upgrade has taken its model or one of its settings away."""
    serving = context.lake.find(CHAMPION, state.champions[-1]) if state.champions else None
    record = RunRecord.of(serving) if serving else None
    if record and record.model in registry.registered():
        with suppress(InputError):
            kind = registry.model_type(record.model).config_type
            config = resolve(record.model, kind, record.config)
            return [Candidate.of(context, record.model, "the champion's settings", config)]
    return []


def _relist(context: RunContext, state: State) -> Result:
    result = _latest_lists(context, context.lake.get(CHAMPION, state.champions[-1]))
    if result.artifact.key != state.lists:
        require_little_lost(context, state)
        state.lists, state.as_of = result.artifact.key, context.started_at
    return result


def _latest_lists(context: RunContext, serving: Artifact) -> Result:
    inputs = {
        "interactions": ingestion.interactions(context).artifact,
        "items": ingestion.items(context).artifact,
    }
    served = None if is_trial(context) else Serving(context.lake, context.name).lists()
    return listed(context, serving, inputs, served)
