"""Which candidate is to serve and why each other is not, or whether the champion may go on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from winnowrec.assets.cache.settings import ChampionSettings
from winnowrec.data_lake.records.serving import Decision
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.models.errors import ModelError
from winnowrec.models.significance import paired_p_value

from .candidates import Candidate, window
from .continuation import Continuation

SIMPLE_RIVALS = ("most_ordered", "recent_bestsellers")
_CONTINUED = "the champion, continued"
_LEVEL = 0.05
# With fewer, a few misses in a row would pass for a clear loss.
_LEAST_CHECKED_USERS = 20
_WINDOWS = {"time": "the newest", "user-time": "each user's last", "random": "random"}


def contest(
    candidates: Sequence[Candidate], fallbacks: Sequence[Candidate], margin: float
) -> tuple[Candidate, list[Decision]]:
    """The best candidate wins unless another candidate clearly beats it; then the first fallback
    that none beats. The winner's decision comes last."""
    finished, decisions = [], []
    for candidate in (*candidates, *fallbacks):
        try:
            _score(candidate)
            finished.append(candidate)
        except ModelError as error:
            decisions.append(_decision(candidate, f"It failed. {error}", None))
    ranked = sorted((c for c in finished if c in candidates), key=_score, reverse=True)
    losses = {id(c): _loss(c, finished, margin) for c in finished}
    winner = next(c for c in (*ranked, *finished) if not losses[id(c)])
    for other in (c for c in finished if c is not winner):
        reason = losses[id(other)] or f"{winner} goes first, and is not clearly worse."
        decisions.append(_decision(other, reason, _score(other)))
    method = SplitRecord.of(window(winner.recipe.context).artifact).split_method
    reason = (
        f"None clearly beats its {winner.record.objective} on "
        f"{_WINDOWS[method]} rows, over {len(winner.validated.read('scores')):,} users."
    )
    won = _decision(winner, reason, _score(winner))
    return winner, [*decisions, won.model_copy(update={"decision": "promoted"})]


def check(continuation: Continuation) -> Decision:
    """Whether the champion may continue, going by the new rows, which it has not seen."""
    if obstacle := continuation.obstacle():
        return refusal(obstacle)
    from .new_rows_scores import scores_on

    context, record, new = continuation.context, continuation.record, continuation.changes.added
    settings = context.settings("champion", ChampionSettings)
    made = Decision(gate="model", decision="promoted", subject=_CONTINUED, reason="")
    origin = f"From {record.run_id}, with {len(new):,} new rows"
    found = scores_on(context, continuation.parent, new, SIMPLE_RIVALS) if len(new) else None
    if not found or len(found[0]) < _LEAST_CHECKED_USERS:
        made.reason = f"{origin}: too few to check it on."
        return made
    scores, rivals = found
    bars = [(name, rival, settings.margin) for name, rival in rivals.items()]
    if continuation.rules.split_method == "time":  # no other window is like the new rows
        usual = np.full(len(scores), record.valid_score)
        bars.append(("its validation score", usual, settings.most_decay))
    made.score, over = float(scores.mean()), f"{record.objective} over {len(scores):,} users"
    if loss := next(filter(None, (_clear_loss(scores, *bar) for bar in bars)), None):
        made.decision, made.reason = (
            "rejected",
            f"It was checked on the new rows, by {over}. {loss}",
        )
    else:
        best = max(rival.mean() for rival in rivals.values())
        made.reason = f"{origin}. On those, the best simple rival has {best:.3f} in {over}."
    return made


def refusal(reason: str) -> Decision:
    """To let the champion continue."""
    return Decision(gate="model", decision="rejected", subject=_CONTINUED, reason=reason)


def _score(candidate: Candidate) -> float:
    return candidate.record.valid_score


def _loss(candidate: Candidate, rivals: Sequence[Candidate], margin: float) -> str | None:
    def scores(of: Candidate) -> NDArray[np.float64]:
        return of.validated.read("scores")["score"].to_numpy()

    ranked = sorted(rivals, key=_score, reverse=True)
    losses = (_clear_loss(scores(candidate), str(rival), scores(rival), margin) for rival in ranked)
    return next(filter(None, losses), None)


def _clear_loss(
    scores: NDArray[np.float64], rival: str, its_scores: NDArray[np.float64], margin: float
) -> str | None:
    mean, its_mean = scores.mean(), its_scores.mean()
    if mean >= (1 - margin) * its_mean or (p_value := paired_p_value(scores, its_scores)) >= _LEVEL:
        return None
    return (
        f"It is {1 - mean / its_mean:.0%} behind {rival}, "
        f"with p = {p_value:.2g} and a margin of {margin:.0%}."
    )


def _decision(candidate: Candidate, reason: str, score: float | None) -> Decision:
    subject = str(candidate)
    return Decision(gate="model", decision="rejected", subject=subject, reason=reason, score=score)
