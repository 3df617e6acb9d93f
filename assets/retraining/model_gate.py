"""Which candidate is to serve, and why each other is not."""

from collections.abc import Sequence

from winnowrec.data_lake.records.serving import Decision
from winnowrec.data_lake.records.stage_records import SplitRecord
from winnowrec.models.errors import ModelError
from winnowrec.models.significance import paired_p_value

from .candidates import Candidate, window

_LEVEL = 0.05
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


def _score(candidate: Candidate) -> float:
    return candidate.record.valid_score


def _loss(candidate: Candidate, rivals: Sequence[Candidate], margin: float) -> str | None:
    for rival in sorted(rivals, key=_score, reverse=True):
        if _score(candidate) < (1 - margin) * _score(rival):
            sides = (c.validated.read("scores")["score"].to_numpy() for c in (candidate, rival))
            if (p_value := paired_p_value(*sides)) < _LEVEL:
                return (
                    f"It is {1 - _score(candidate) / _score(rival):.0%} behind {rival}, "
                    f"with p = {p_value:.2g} and a margin of {margin:.0%}."
                )
    return None


def _decision(candidate: Candidate, reason: str, score: float | None) -> Decision:
    subject = str(candidate)
    return Decision(gate="model", decision="rejected", subject=subject, reason=reason, score=score)
