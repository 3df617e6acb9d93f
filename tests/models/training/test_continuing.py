"""A model goes on from earlier weights."""

import torch

from winnowrec.models.data import TrainingData
from winnowrec.models.recommenders.blend.model import Blend
from winnowrec.models.recommenders.blend.settings import BlendConfig
from winnowrec.models.recommenders.winnow import Winnow, WinnowConfig
from winnowrec.models.sparse import SparseMatrix
from winnowrec.models.training.continuing import carry_over, train_further
from winnowrec.models.training.trainer import build, refit

USERS, ITEMS = 200, 20


def liking(with_new_item):
    """Even users like even items, and odd ones odd. Half of the even ones like a new last item."""
    users = torch.arange(USERS).repeat_interleave(4)
    items = (users // 2 + torch.arange(len(users)) % 4) * 2 % ITEMS + users % 2
    if with_new_item:
        fans = torch.arange(0, USERS, 4)
        users, items = torch.cat([users, fans]), torch.cat([items, fans * 0 + ITEMS])
    likes = SparseMatrix.from_entries(users, items, (USERS, ITEMS + with_new_item))
    return TrainingData(likes, likes, forecasting=True)


def test_a_further_epoch_learns_whom_a_new_item_suits():
    config = WinnowConfig(width=16)
    parent, model = (build(Winnow, config, liking(new), 0) for new in (False, True))
    refit(parent, {}, 5, 0)
    carry_over(model, parent.state_dict(), torch.tensor([*range(ITEMS), -1]))
    assert not model.table[ITEMS].any()
    train_further(model, torch.arange(0, USERS, 4), 5, 0)
    scores = model.scorer()(torch.arange(USERS))[:, ITEMS]
    assert scores[2::4].min() > scores[1::2].max()


def test_blends_sequence_model_moves_with_the_items_too():
    config = BlendConfig(width=16, long_history=1)
    parent, model = (build(Blend, config, liking(new), 0) for new in (False, True))
    parent.sequence_epochs.fill_(1)
    carry_over(model, parent.state_dict(), torch.tensor([-1, *range(ITEMS)]))
    assert torch.equal(model.sequence.ids.weight[1:], parent.sequence.ids.weight)


def test_a_subclass_continues_only_if_it_says_so_itself():
    class WithMoreWeights(Winnow):
        pass

    assert (Winnow.can_continue(), WithMoreWeights.can_continue()) == (True, False)
