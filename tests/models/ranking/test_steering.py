"""Rules over one row of scores, against the plainest way to apply them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from winnowrec.models.ranking.steering import Caps, Steering


def test_a_boost_divides_an_items_place_and_pins_count_towards_a_cap():
    scores, every = np.arange(10.0)[::-1], np.ones(10, bool)
    boosts = np.where(np.arange(10) == 9, 4.0, 1)
    assert Steering(every, boosts=boosts).listed(scores, every, 4).tolist() == [0, 1, 9, 2]
    parity = Caps(csr_array(np.eye(2)[np.arange(10) % 2]), 2)
    steering = Steering(every, np.array([8]), caps=(parity,))
    assert steering.listed(scores, every, 9).tolist() == [8, 0, 1, 3]


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(1, 12), st.booleans(), st.integers(0, 2))
def test_a_list_is_that_of_a_full_sort_and_a_walk_through_it(seed, k, is_boosted, cap_count):
    random, size = np.random.default_rng(seed), 400
    scores = random.integers(0, 150, size).astype(float)  # with ties
    allowed, is_open = random.random((2, size)) < 0.9
    pinned = random.choice(size, random.integers(3), replace=False)
    boosts = random.choice([0.01, 0.5, 1, 3], size) if is_boosted else None
    # Most items are in the first group, so that a list must look far down to be full.
    members = [random.random((size, 4)) < [0.98, 0.02, 0.02, 0.3] for _ in range(cap_count)]
    caps = tuple(Caps(csr_array(one.astype(float)), int(random.integers(1, 4))) for one in members)

    pins = [item for item in pinned if allowed[item] and is_open[item]]
    rest = [
        i for i in (-scores).argsort(stable=True) if allowed[i] and is_open[i] and i not in pins
    ]
    places = {item: (n + 1) / (boosts[item] if is_boosted else 1) for n, item in enumerate(rest)}
    expected = []
    for item in [*pins, *sorted(rest, key=places.get)]:
        counts = [one[[*expected, item]].sum(0).max() for one in members]
        if len(expected) < k and all(n <= cap.most for n, cap in zip(counts, caps, strict=True)):
            expected.append(item)
    assert Steering(allowed, pinned, boosts, caps).listed(scores, is_open, k).tolist() == expected
