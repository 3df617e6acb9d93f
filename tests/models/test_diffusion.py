import math

import pytest
import torch

from winnowrec.models.diffusion import Diffusion

# β = 0.1, 0.2, 0.3, so ᾱ = 0.9, 0.72, 0.504.
DIFFUSION = Diffusion(3, 0.1, 0.3)


def test_the_forward_process_is_equation_2():
    noisy = DIFFUSION.noised(torch.tensor(2.0), 2, torch.tensor(-1.0))
    assert noisy.item() == pytest.approx(2 * math.sqrt(0.72) - math.sqrt(0.28))


def test_one_jump_has_the_distribution_of_equation_1_step_by_step():
    torch.manual_seed(0)
    clean = walked = torch.full((200_000,), 2.0)
    for beta in (0.1, 0.2, 0.3):
        walked = torch.normal(math.sqrt(1 - beta) * walked, math.sqrt(beta))
    jumped = DIFFUSION.noised(clean, 3, torch.randn_like(clean))
    torch.testing.assert_close(torch.var_mean(jumped), torch.var_mean(walked), atol=0.01, rtol=0)


def test_the_posterior_is_equation_4_for_the_noise_that_the_prediction_implies():
    noisy, clean = 1.5, 2.0
    noise = (noisy - math.sqrt(0.504) * clean) / math.sqrt(0.496)
    mean, variance = DIFFUSION.posterior(torch.tensor(noisy), torch.tensor(clean), 3)
    assert mean.item() == pytest.approx((noisy - 0.3 / math.sqrt(0.496) * noise) / math.sqrt(0.7))
    assert variance == pytest.approx(0.28 / 0.496 * 0.3)


def test_the_chain_visits_every_step_and_ends_at_the_last_prediction():
    visits = []

    def predict(noisy, step):
        visits.append((step, noisy.item()))
        return torch.tensor(2.0)

    assert DIFFUSION.reconstruct(torch.tensor(2.0), predict).item() == pytest.approx(2)
    expected = [(3, 0.504), (2, 0.72), (1, 0.9)]
    assert visits == [(step, pytest.approx(2 * math.sqrt(kept))) for step, kept in expected]
