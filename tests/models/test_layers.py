import pytest
import torch
from torch.nn.functional import normalize

from winnowrec.models.layers import Dropout, unit


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    ones = torch.ones(20_001, 8)
    dropped = Dropout(rate)(ones)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.015)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert torch.equal(Dropout(rate).eval()(ones), ones)


def test_unit_rows_are_normalize_but_a_zero_row_passes_no_gradient():
    torch.manual_seed(0)
    rows = torch.cat([torch.zeros(1, 4), torch.randn(5, 4)]).requires_grad_()
    torch.testing.assert_close(unit(rows), normalize(rows))
    pull = torch.randn(6, 4)
    ours, theirs = (torch.autograd.grad(each(rows), rows, pull)[0] for each in (unit, normalize))
    torch.testing.assert_close(ours[1:], theirs[1:])
    assert not ours[0].any()
