"""Model management on simulated users whose taste changes midway.

Each starts from their own history and answers as themselves, then as another user.

    python benchmarks/drift.py DATASET [METHOD ...]     # in the working folder
"""

import sys
from pathlib import Path

import torch

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.training.loaded import Loaded
from winnowrec.assets.training.trainings import trained
from winnowrec.models.search import methods
from winnowrec.models.search.loop import Search, Searcher
from winnowrec.models.search.search_settings import SearchSettings
from winnowrec.models.significance import paired_p_value

ROUNDS_BEFORE, ROUNDS_AFTER, MOST_USERS = 2, 5, 1000


def drift(loaded: Loaded, searcher: Searcher) -> tuple[torch.Tensor, list[float]]:
    """Each user's likes found after the change, and the share of users updated in each round."""
    inputs, everything = loaded.inputs, loaded.inputs.histories("train", "valid", "test")
    likes = everything.favourites(loaded.model.data.like_threshold)
    users = torch.arange(min(len(likes), MOST_USERS), device=inputs.device)
    # Half of the training rows stay unseen, so that there is something to find before the change.
    known = inputs.histories("train").take(users)
    known = known.keep(known.signs.places < known.signs.lengths[known.signs.rows] // 2)
    search = Search(searcher, known, inputs.catalogue, 0, users)
    found, updates = torch.zeros_like(users), [0.0]
    for number in range(ROUNDS_BEFORE + ROUNDS_AFTER):
        changed, items = number >= ROUNDS_BEFORE, search.propose()
        liked = likes.has(users.roll(int(changed)).unsqueeze(1), items) & (items >= 0)
        search.answer(items, liked)
        found += changed * liked.sum(1)
        updates.append(search.management.updates.mean().item() if search.management else 0)
    return found.double(), torch.tensor(updates).diff().tolist()


def main(dataset: str, *names: str) -> None:
    context = RunContext(Path.cwd(), dataset)
    settings = context.settings("search", SearchSettings)
    for name in names or ("ddm_aeda", methods.DEFAULT):
        method = methods.known(name)
        loaded = Loaded(context.lake, trained(context, method.model, 0).artifact, context.device)
        (on, updated), (off, _) = (
            drift(loaded, Searcher(loaded.model, method.strategy, settings.model_copy(update=how)))
            for how in ({"managed": True}, {"managed": False})
        )
        p_value = paired_p_value(on.numpy(force=True), off.numpy(force=True))
        print(f"{name}: {on.mean():.2f} liked after the change, {off.mean():.2f} unmanaged")
        print(f"  paired t-test: p = {p_value:.1g}")
        print("  users updated in each round:", *(f"{share:.0%}" for share in updated))


if __name__ == "__main__":
    main(*sys.argv[1:])
