import numpy as np
import pytest
import torch

from winnowrec.models.search.distribution import draw, match, ratios, standardised
from winnowrec.models.search.search_settings import SearchSettings


@pytest.mark.parametrize(
    ("spent", "sr", "cs"),
    [
        (0, 0.4, 1),
        (2**-10, 0.25, 1 - 0.9 * 2**-20),
        (0.5, 0.12009, 0.775),
        (1, 0.1, 0.1),
        (3, 0.1, 0.1),
    ],
)
def test_the_schedules_are_equations_16_and_18(spent, sr, cs):
    assert ratios(SearchSettings(sr_max=0.4, sr_min=0.1), spent) == pytest.approx(
        (sr, cs), abs=1e-6
    )


def test_without_adaptation_the_ratios_stay():
    fixed = SearchSettings(adaptive=False, sr=0.3, cs=0.6)
    assert {ratios(fixed, spent) for spent in (0, 0.5, 1)} == {(0.3, 0.6)}


def test_samples_have_the_mean_of_equation_15_and_the_covariance_of_equation_17():
    random = torch.Generator().manual_seed(0)
    informing = torch.randn(2, 4, 6, generator=random)  # fewer rows than columns: singular
    drawn = draw(informing[:, :2], informing, 200_000, random)
    for samples, rows in zip(drawn.numpy(), informing.numpy(), strict=True):
        mean = rows[:2].mean(0)
        covariance = sum(np.outer(row - mean, row - mean) for row in rows) / len(rows)
        np.testing.assert_allclose(samples.mean(0), mean, atol=0.02)
        np.testing.assert_allclose(np.cov(samples.T), covariance, atol=0.04)


def test_a_sample_is_matched_by_pearson_to_an_available_item(precision):
    items = torch.randn(50, 12, generator=torch.Generator().manual_seed(0))
    samples = (3 * items[[7, 20]] + 100).unsqueeze(0)  # a cosine would be swamped by the shift
    available = torch.ones(1, 50, dtype=torch.bool)
    assert set(match(samples, standardised(items), available)[0].tolist()) == {7, 20}
    available[0, 7] = False
    second = np.corrcoef(items)[7].argsort()[-2]
    assert set(match(samples, standardised(items), available)[0].tolist()) == {second, 20}
    available[0, 1:] = False
    assert match(samples, standardised(items), available).tolist() == [[0, -1]]
