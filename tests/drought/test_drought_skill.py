import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

from landaudit.lib.drought.percentiles import Ranking, rank
from landaudit.lib.drought.skill import Dryness, skill, skill_change, tally
from landaudit.lib.drought.spells import timing


def network(rng, n_sites, n_years, errors):
    """The truth and a version for each size of error. Droughts and errors last months, and are regional."""
    days = np.arange(np.datetime64("2001-01-01"), np.datetime64(f"{2001 + n_years}-01-01"))

    def regional():
        shocks = rng.normal(size=(n_sites, len(days) + 300)) + rng.normal(size=len(days) + 300)
        return lfilter([1], [1, -0.985], shocks)[:, 300:]

    truth = regional()
    ranked = [rank(its, days, Ranking()) for its in (truth, *(truth + size * regional() for size in errors))]
    return days, [[Dryness(*pair) for pair in zip(its[0], its[1], strict=True)] for its in ranked]


def tallies(days, reference, version):
    return [tally(days, *pair) for pair in zip(reference, version, strict=True)]


def test_scores_equal_those_of_scipy_and_scikit_learn():
    days, (truth, version) = network(np.random.default_rng(0), 6, 5, [0.8])
    scores = {name: its.value for name, its in skill(tallies(days, truth, version)).scores.items()}
    true, given = (np.concatenate([its.category for its in series]) for series in (truth, version))
    by_station = [spearmanr(a.wetness, b.wetness)[0] for a, b in zip(truth, version, strict=True)]
    assert scores["rank_correlation"] == pytest.approx(np.median(by_station))
    assert scores["skill_score"] == pytest.approx(cohen_kappa_score(true, given, weights="linear"))
    for k in range(5):
        assert scores[f"heidke/{k}"] == pytest.approx(cohen_kappa_score(true >= k, given >= k))
        assert scores[f"detection/{k}"] == pytest.approx((given[true >= k] >= k).mean())
        assert scores[f"false_alarm_ratio/{k}"] == pytest.approx((true[given >= k] < k).mean())


def test_onset_and_recovery_errors_are_the_planted_delays():
    days = np.arange(np.datetime64("2001-01-01"), np.datetime64("2005-01-01"))
    day = np.arange(len(days)) % 365

    def dry(first, last):
        category = np.where((day >= first) & (day <= last), 2, -1)
        return Dryness(-category.astype(float), category)

    found = skill([tally(days, dry(100, 200), dry(109, 196))])
    assert (found.n_spells, found.scores["spells_found"].value) == (4, 1)
    assert found.scores["onset_error_days"].value == 9
    assert found.scores["recovery_error_days"].value == -4
    assert found.scores["recovery_absolute_error_days"].value == 4


def test_an_onset_that_a_gap_hides_is_not_scored():
    days = np.r_[0:100, 200:400]
    found = timing(days, (days >= 200) & (days < 260), (days >= 210) & (days < 263))
    assert np.isnan(found.onset_error).all()
    assert found.recovery_error.tolist() == [3]


@pytest.mark.long
@pytest.mark.parametrize(("n_sites", "n_years"), [(1, 10), (5, 4), (30, 5), (30, 15)])
def test_equally_good_versions_are_rarely_told_apart(n_sites, n_years):
    def is_found(seed, errors):
        days, (truth, old, new) = network(np.random.default_rng([1, seed]), n_sites, n_years, errors)
        return (
            skill_change(tallies(days, truth, old), tallies(days, truth, new))["skill_score"].p_value < 0.05
        )

    false, true = (
        np.mean([is_found(s, its) for s in range(n)]) for its, n in (([0.7, 0.7], 200), ([0.3, 1.5], 30))
    )
    print(f"{n_sites} stations, {n_years} years: {false:.1%} false findings, {true:.0%} of real ones found")
    assert false <= 0.08  # 5%, and two standard errors of 200 trials
    assert true >= 0.5
