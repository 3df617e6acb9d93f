import numpy as np
import pytest

from winnowrec.models.significance import holm, paired_p_value


def test_holm_gives_the_textbook_answer_in_the_given_order():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


def test_pairing_finds_a_small_steady_lead_among_very_different_users():
    users = np.linspace(0, 100, 4)
    # The differences 1, 2, 3, 4 give t = 3.873 with 3 degrees of freedom.
    assert paired_p_value(users + np.arange(1, 5), users) == pytest.approx(0.03047, abs=1e-5)
    assert paired_p_value(users, users) == 1
