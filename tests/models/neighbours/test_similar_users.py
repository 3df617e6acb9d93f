import numpy as np
import pytest
from scipy.sparse import csr_array

from winnowrec.models.neighbours import similar_users


def found(ratings, friends=None, k=99, shrinkage=0, friend_weight=0):
    friends = np.zeros((len(ratings),) * 2) if friends is None else friends
    edges = similar_users.user_neighbours(
        csr_array(ratings), csr_array(friends), k, shrinkage, friend_weight
    )
    return {(user, other): similarity for user, other, similarity in zip(*edges, strict=True)}


@pytest.mark.parametrize("block", [50, 10**6])
def test_is_pearson_over_shared_items_shrunk_by_their_number(block, monkeypatch):
    monkeypatch.setattr(similar_users, "_PAIRS_A_BLOCK", block)
    random = np.random.default_rng(0)
    ratings = random.integers(1, 6, (20, 15)) * (random.random((20, 15)) < 0.6)
    expected = {}
    for user, other in np.ndindex(20, 20):
        pair = ratings[[user, other]][:, ratings[[user, other]].all(0)]
        if user != other and pair.size and np.ptp(pair, axis=1).all():
            expected[user, other] = np.corrcoef(pair)[0, 1] * len(pair.T) / (len(pair.T) + 3)
    expected = {pair: value for pair, value in expected.items() if value > 1e-9}
    assert found(ratings, shrinkage=3) == pytest.approx(expected)
    nearest = {user: value for (user, _), value in found(ratings, k=1, shrinkage=3).items()}
    assert nearest == pytest.approx(
        {u: max(v for p, v in expected.items() if p[0] == u) for u in nearest}
    )


def test_without_ratings_it_correlates_having_an_item():
    marks = np.array([[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1]])
    alike = np.corrcoef(marks)[0, 1]
    assert found(marks) == pytest.approx({(0, 1): alike, (1, 0): alike})


def test_with_a_bestseller_all_users_get_their_true_similarity_to_a_sample(monkeypatch):
    random = np.random.default_rng(0)
    ratings = random.integers(1, 6, (200, 15)) * (random.random((200, 15)) < 0.6)
    exact = found(ratings, k=200)
    monkeypatch.setattr(similar_users, "_PAIRS_OF_ANY_DATA", 0)
    monkeypatch.setattr(similar_users, "_PAIRS_A_USER", 200)
    sampled = found(ratings, k=200)
    others = {other for _, other in sampled}
    assert 20 < len(others) < 60
    assert sampled == pytest.approx({p: value for p, value in exact.items() if p[1] in others})


def test_a_friend_counts_even_with_no_shared_item():
    ratings = np.array([[5, 1, 0], [4, 2, 0], [0, 0, 3]])
    friends = np.array([[0, 1, 1], [0, 0, 0], [0, 0, 0]])
    expected = {(0, 1): 1.2, (0, 2): 0.2, (1, 0): 1}
    assert found(ratings, friends, friend_weight=0.2) == pytest.approx(expected)
