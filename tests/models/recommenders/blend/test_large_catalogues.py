"""Many users' lists, from shortlists alone, are those that scoring every item gives."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from tests.models.planted import built
from tests.models.recommenders.blend.shops import chains, refill_shop
from winnowrec.models.ranking import item_index, top_items
from winnowrec.models.ranking.item_index import ItemIndex
from winnowrec.models.ranking.kinds import new_and_again
from winnowrec.models.recommenders.blend import candidates
from winnowrec.models.training import trainer

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU takes no index")


@cache
def trained(repeats):
    data, validation = refill_shop()[0] if repeats else chains()
    model = built("blend", data, width=16, epochs=2, shortlist=20, most_exact_catalogue=1)
    trainer.train(model, validation, seed=0)
    assert model.ranker.is_fitted
    return model


@pytest.fixture
def with_whole_index(monkeypatch):
    """One that reads every page, for any number of rows. Gives the calls to it."""
    calls, largest = [], ItemIndex.largest

    def fitted(items, bias, queries, k):
        index = ItemIndex._built(items, bias, queries)
        return replace(index, pages_read=len(index.items))

    def start():
        monkeypatch.setattr(ItemIndex, "fitted", fitted)
        monkeypatch.setattr(ItemIndex, "largest", lambda *a: calls.append(a) or largest(*a))
        for module in (top_items, candidates):
            monkeypatch.setattr(module, "MANY_ROWS", 32)
        return calls

    return start


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("on_offer", [1, 0.2], ids=["all on offer", "too few on the shortlist"])
@torch.no_grad()
def test_the_lists_are_the_same(repeats, on_offer, with_whole_index):
    with torch.enable_grad():
        model = trained(repeats)
    data, random = model.data, torch.Generator().manual_seed(0)
    allowed = torch.rand(data.items, generator=random) < on_offer
    expected = new_and_again(model.scorer(), 5, data.seen, data.likes, allowed)
    calls = with_whole_index()
    found = new_and_again(model.scorer(), 5, data.seen, data.likes, allowed)
    assert len(calls) > 1
    for ours, theirs in zip(found, expected, strict=True):
        assert torch.equal(ours.offsets, theirs.offsets)
        torch.testing.assert_close(ours.values, theirs.values, atol=1e-3, rtol=0)
        assert (ours.columns == theirs.columns).float().mean() > 0.99


def test_an_index_reads_few_pages_and_finds_nearly_all_of_the_top():
    random = torch.Generator().manual_seed(0)
    topics = torch.randn(100, 32, generator=random)
    items, queries = (
        topics[torch.randint(100, (n,), generator=random)]
        + torch.randn(n, 32, generator=random) / 2
        for n in (10_000, 2000)
    )
    bias = torch.randn(10_000, generator=random)
    index = ItemIndex.fitted(items, bias, queries[: item_index.SAMPLE], 20)
    scores, found = index.largest(queries, 20)
    exact = torch.addmm(bias, queries, items.T)
    torch.testing.assert_close(scores, exact.gather(1, found), atol=1e-4, rtol=0)
    assert (found.unsqueeze(2) == exact.topk(20).indices.unsqueeze(1)).sum() > 0.95 * found.numel()
    assert index.pages_read < len(index.items) / 5
    assert ItemIndex.fitted(items, bias * torch.nan, queries, 20) is None
