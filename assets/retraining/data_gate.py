"""Whether a new file is like recent ones: in its size, and in how well the champion predicts it."""

import math
from collections.abc import Sequence
from statistics import median

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.interactions import is_like
from winnowrec.data_lake.serving import DROP, Drop, Serving, Standing
from winnowrec.models.errors import ModelError

from ..stages.chain import Chain, stage
from ..stages.loaded import Loaded
from ..stages.settings import GateSettings
from .standing import standing

_RECENT = 7
_MOST_GROWTH, _LEAST_SNAPSHOT_SHARE = 10, 0.9
_LEAST_USUAL_GAIN = 0.2


def judge(
    chain: Chain, drop: Drop, earlier: Sequence[Drop], replaces: bool
) -> tuple[str | None, Standing]:
    """What is wrong with it, if anything. `earlier` are the accepted ones of its role."""
    settings, stored = (
        chain.settings("data_gate", GateSettings),
        chain.lake.get(DROP, str(drop.key)),
    )
    if stored.facts["is_cut_off"]:
        return "It ends in the middle of a row.", Standing()
    fault = _size_fault(drop, earlier, replaces, settings)
    if fault or drop.role == "items" or not (champion := _champion(chain)):
        return fault, Standing()
    rows = stored.read("rows", "user_id", "item_id", "rating", "timestamp")
    threshold = champion.inputs.artifacts["interactions"].facts["like_threshold"]
    found = standing(
        champion.model, champion.inputs, rows.with_columns(is_positive=is_like(threshold))
    )
    recent = [Standing(**champion.record.standing or {}), *(d.standing for d in earlier[-_RECENT:])]
    return _standing_fault(found, recent, settings), found


@stage
def _champion(chain: Chain) -> Loaded | None:
    stored = Serving(chain.lake, chain.name).champion()
    try:
        return Loaded(chain.lake, stored) if stored else None
    except (InputError, ModelError) as error:
        chain.log(f"New files are judged by their size alone. {error}")
        return None


def _size_fault(
    drop: Drop, earlier: Sequence[Drop], replaces: bool, settings: GateSettings
) -> str | None:
    sizes, least_share = [other.rows for other in earlier], settings.least_drop_share
    if not drop.rows:
        return "It has no rows."
    if replaces:
        sizes = sizes[-1:]
        if drop.role != "items" and least_share:
            least_share = _LEAST_SNAPSHOT_SHARE
    else:
        sizes = sizes[1:][-_RECENT:]  # the first file is often the whole history
    if not sizes:
        return None
    usual = median(sizes)
    is_few = drop.rows < least_share * usual and usual - drop.rows > 3 * math.sqrt(usual)
    if is_few or (least_share and drop.rows > _MOST_GROWTH * usual + 100):
        return f"It has {drop.rows:,} rows, where recent files had about {usual:,.0f}."
    return None


def _standing_fault(
    found: Standing, recent: Sequence[Standing], settings: GateSettings
) -> str | None:
    shares = [one.known_share for one in recent if one.known_share is not None]
    share = settings.least_gain_share
    if shares and found.known_share is not None and found.known_share < share / 2 * median(shares):
        return (
            f"Only {found.known_share:.0%} of its new rows are of known items, "
            f"where recent files had {median(shares):.0%}."
        )
    gains = [one.gain for one in recent if one.gain is not None]
    if gains and found.gain is not None:
        usual = median(gains)
        if found.gain + found.error < usual - (1 - share) * max(usual, _LEAST_USUAL_GAIN):
            return (
                f"The champion's gain over popularity on it is {found.gain:.2f}, where it was "
                f"about {usual:.2f} on recent rows. Its users and items may be mismatched."
            )
    return None
