"""Choose the champion and publish it with its lists, in one step."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from winnowrec.data_lake import lists
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.files import digest
from winnowrec.data_lake.serving import CHAMPION, KEPT_CHAMPIONS, LISTS, Serving, State
from winnowrec.data_lake.store import Artifact, Facts, Lake
from winnowrec.models.recommenders import registry

from ..stages import ingest
from ..stages.chain import Chain, Result, stage
from ..stages.code import code_digest
from ..stages.settings import ChampionSettings, ListSettings, resolve
from .contenders import Contender
from .model_gate import contest

_BASELINE = "popularity"


def code() -> str:
    return code_digest(__name__, f"{__package__}.shelf")


@stage
def champion(chain: Chain) -> Result:
    """Trains nothing unless the rows, the items' content or the candidates' settings are new."""
    settings, rows = (
        chain.settings("champion", ChampionSettings),
        ingest.interactions(chain).artifact,
    )
    candidates = [
        Contender.of(chain, model, "candidate") for model in dict.fromkeys(settings.candidates)
    ]
    with Serving(chain.lake, chain.name).editing() as state:
        version = rows.table_digest("interactions")
        state.is_held &= state.judged_rows == version
        if state.is_held:
            chain.log("The champion that was rolled back to holds until there are new rows.")
        judged = None if state.is_held else digest([[c.key for c in candidates], settings.margin])
        if is_new := bool(judged and (judged != state.judged or _is_damaged(chain.lake, state))):
            _promote(chain, state, candidates, settings.margin)
            state.judged, state.judged_rows = judged, version
        return Result(CHAMPION, chain.lake.get(CHAMPION, state.champions[-1]), is_new)


def recommendations(chain: Chain) -> Result:
    """The champion's lists for the latest rows and the items on offer."""
    is_new = champion(chain).computed  # a new champion comes with its lists
    with Serving(chain.lake, chain.name).editing() as state:
        result = _relist(chain, state)
    return replace(result, computed=result.computed or is_new)


def _is_damaged(lake: Lake, state: State) -> bool:
    """Whether the champion, or anything that it is loaded from, has to be made again."""
    serving = lake.find(CHAMPION, state.champions[-1])
    inputs = [lake.find(*place) for place in serving.facts["inputs"].values()] if serving else []
    return any(not part or part.damaged_files() for part in (serving, *inputs))


def _promote(chain: Chain, state: State, candidates: list[Contender], margin: float) -> None:
    fallbacks = [*_champions_settings(chain, state), Contender.of(chain, _BASELINE, "baseline")]
    taken = [(contender.model, contender.config) for contender in candidates]
    others = []
    for fallback in fallbacks:
        if (fallback.model, fallback.config) not in taken:
            taken.append((fallback.model, fallback.config))
            others.append(fallback)
    winner, decisions = contest(candidates, others, margin)
    refitted = winner.refitted()
    decisions[-1].run_id = refitted.facts["run_id"]
    if state.champions[-1:] == [refitted.key]:
        decisions[-1].decision = "kept"
    else:
        state.champions = [*state.champions, refitted.key][-KEPT_CHAMPIONS:]
    if not state.drops:
        state.drops = list(ingest.admitted_drops(chain))
        state.admitted = [str(drop.key) for drop in state.drops]
    state.decisions += decisions
    _relist(chain, state)
    for made in decisions:
        chain.log(f"{made.subject} is {made.decision}. {made.reason}")


def _champions_settings(chain: Chain, state: State) -> list[Contender]:
    """None if an upgrade has taken its model or one of its settings away."""
    serving = chain.lake.find(CHAMPION, state.champions[-1]) if state.champions else None
    facts = serving.facts if serving else {}
    if facts.get("model") not in registry.registered():
        return []
    try:
        config = resolve(
            facts["model"], registry.model_type(facts["model"]).config_type, facts["config"]
        )
    except InputError:
        return []
    return [
        Contender(chain, facts["model"], config.model_dump(mode="json"), "the champion's settings")
    ]


def _relist(chain: Chain, state: State) -> Result:
    inputs = {
        "interactions": ingest.interactions(chain).artifact,
        "items": ingest.items(chain).artifact,
    }
    return listed(chain, state, inputs)


def listed(chain: Chain, state: State, inputs: dict[str, Artifact]) -> Result:
    """Make the last champion's lists for these rows and items, and put them into `state`."""
    serving, settings = (
        chain.lake.get(CHAMPION, state.champions[-1]),
        chain.settings("recommendations", ListSettings),
    )
    places = {name: (part.stage, part.key) for name, part in inputs.items()}

    def build(folder: Path) -> Facts:
        from ..stages.loaded import Loaded
        from .shelf import Shelf

        chain.log(f"Listing {settings.list_length} items for each user")
        rows = inputs["interactions"].read("interactions")
        shelf = Shelf(Loaded(chain.lake, serving), rows, inputs["items"], settings.allow_repeats)
        table = shelf.all_lists(settings.list_length)
        if table.is_empty():
            raise InputError(
                "No item is on offer to anyone. Check the items file's column available."
            )
        lists.write(table.with_columns(run_id=pl.lit(serving.facts["run_id"])), folder)
        counts = {"users": table["user_id"].n_unique(), "rows": len(table)}
        return counts | {
            "champion": serving.key,
            "inputs": places,
            "allow_repeats": settings.allow_repeats,
        }

    result = chain.cached(LISTS, [serving.key, places, settings, code()], build)
    state.lists = result.artifact.key
    return result
