"""Design, repair, effects and selection, against R's `sensitivity`, SALib and answers worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from SALib.analyze import morris as salib_morris
from scipy import stats

from landaudit.lib.sensitivity.design import Design, morris_design
from landaudit.lib.sensitivity.effects import EffectSummary, elementary_effects, summarise_effects
from landaudit.lib.sensitivity.selection import multiplier_test, select
from landaudit.lib.sensitivity.sobol import sobol_indices, sobol_runs
from landaudit.lib.sensitivity.space import ParameterSpace


def unit_space(size):
    return ParameterSpace({f"x{index + 1}": (0, 1) for index in range(size)})


def summary_of(design, scores, **options):
    return summarise_effects(elementary_effects(design, scores), design.space.groups, **options)


def intervals(mu_star, margin):
    mu_star = np.array(mu_star, float)[:, None]
    return EffectSummary(
        mu_star, mu_star - margin, np.where(mu_star > 0, mu_star + margin, 0), None, None, None
    )


def test_effects_match_r_sensitivity(real_data):
    folder = real_data / "reference/morris"
    table, expected = pd.read_csv(folder / "design.csv"), pd.read_csv(folder / "summary.csv")
    values = table.filter(like="x").to_numpy().reshape(40, 9, 8)
    design = Design(unit_space(8), values, np.abs(np.diff(values, axis=1)).argmax(axis=1))
    effects = elementary_effects(design, table["y"].to_numpy())[..., 0]
    np.testing.assert_allclose(effects.T, pd.read_csv(folder / "elementary_effects.csv"), atol=1e-12)
    summary = summary_of(design, table["y"].to_numpy())
    for name in ("mu", "mu_star", "sigma"):
        np.testing.assert_allclose(getattr(summary, name)[:, 0], expected[name], atol=1e-12)


@pytest.mark.parametrize("starts", ["random", "latin-hypercube"])
def test_effects_agree_with_salib_without_constraints(starts):
    bounds = {"a": (-3, 5), "b": (0.001, 0.002), "c": (10, 400), "d": (0, 1)}
    design = morris_design(ParameterSpace(bounds), starts=starts)
    a, b, c, _ = design.runs.T
    output = np.sin(a) * c + 1e7 * b**2
    problem = {"num_vars": 4, "names": list(bounds), "bounds": list(bounds.values())}
    theirs = salib_morris.analyze(problem, design.runs, output, 1000, 0.9, num_levels=100, seed=1)
    ours = summary_of(design, output)
    for name in ("mu", "mu_star", "sigma"):
        np.testing.assert_allclose(getattr(ours, name)[:, 0], theirs[name], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose((ours.high - ours.low)[:, 0] / 2, theirs["mu_star_conf"], rtol=0.12)
    np.testing.assert_allclose(np.abs(design.moves), 50 / 99)


def test_latin_hypercube_starts_fill_every_stratum():
    starts = morris_design(unit_space(5), trajectories=20, starts="latin-hypercube").values[:, 0]
    assert (np.sort(np.rint(starts * 99) // 5, axis=0) == np.arange(20)[:, None]).all()


@st.composite
def constrained_spaces(draw):
    def ranges(lows):
        return [(low, low + draw(st.floats(0.05, 3))) for low in lows]

    chain = ranges(np.cumsum(draw(st.lists(st.floats(0.01, 0.5), min_size=2, max_size=4))))
    inside = np.array(draw(st.lists(st.floats(0.1, 1), min_size=2, max_size=5)))
    shares = [(x * draw(st.floats(0, 0.95)), x + draw(st.floats(0.01, 1))) for x in inside / inside.sum()]
    bounds = {f"o{i}": b for i, b in enumerate(chain)} | {f"s{i}": b for i, b in enumerate(shares)}
    ordered, simplex = ([name for name in bounds if name[0] == letter] for letter in "os")
    return ParameterSpace(bounds | {"free": (0, 1), "under": (0, 2)}, [ordered, ["under", "o1"]], [simplex])


def assert_allowed(space, runs):
    named = dict(zip(space.names, runs.T, strict=True))
    assert ((runs >= space.low) & (runs <= space.high)).all()
    assert (np.diff([values for name, values in named.items() if name[0] == "o"], axis=0) >= 0).all()
    assert (named["under"] <= named["o1"]).all()
    np.testing.assert_allclose(sum(values for name, values in named.items() if name[0] == "s"), 1, atol=1e-12)


@given(constrained_spaces(), st.sampled_from(["random", "latin-hypercube"]), st.sampled_from([2, 4, 100]))
def test_repaired_designs_keep_their_constraints_and_bounds(space, starts, levels):
    design = morris_design(space, trajectories=6, levels=levels, starts=starts)
    assert_allowed(space, design.runs)
    assert (design.moves != 0).all()
    # A step changes nothing outside the moved parameter's own group.
    changed = np.diff(design.values, axis=1) != 0
    for group in space.groups:
        outside = np.delete(changed, group, axis=2).any(axis=2)
        assert not np.take_along_axis(outside, design.steps[:, group], axis=1).any()


@given(constrained_spaces())
def test_sobol_designs_keep_their_constraints_and_bounds(space):
    assert_allowed(space, sobol_runs(space, [0, 1], 16))


def test_effects_are_over_the_real_step_and_a_constrained_set_is_one_group():
    space = ParameterSpace({"a": (0, 10), "c": (0, 4), "b": (1, 10)}, [["a", "b"]])
    design = morris_design(space)
    effects = elementary_effects(design, design.runs @ [3, 0.5, 0])
    assert space.group_names == ["a+b", "c"]
    assert np.ptp(np.abs(design.moves[:, 0])) > 0.1
    np.testing.assert_allclose(effects[0], 30)
    summary = summarise_effects(effects, space.groups)
    np.testing.assert_allclose(summary.mu_star[:, 0], [(30 + np.abs(effects[2]).mean()) / 2, 2])


@pytest.mark.parametrize(
    ("bounds", "ordered", "simplexes", "message"),
    [
        ({"a": (2, 1)}, [], [], "bounds of a must be finite and rising"),
        ({"a": (5, 6), "b": (1, 2)}, [["a", "b"]], [], "a ≤ b is impossible"),
        ({"a": (1, 6), "b": (1, 2)}, [["a", "b"]], [], "raise the lower bound of b"),
        ({"a": (0, 6), "b": (1, 2)}, [["a", "b"], ["b", "a"]], [], "circle"),
        ({"a": (0, 0.2), "b": (0, 0.3)}, [], [["a", "b"]], "sums from 0 to 0.5"),
        ({"a": (0, 1), "b": (0.1, 1)}, [["a", "b"]], [["a", "b"]], "one repair would undo the other"),
        ({"a": (0, 1)}, [["a", "z"]], [], "names z"),
    ],
)
def test_impossible_spaces_are_explained(bounds, ordered, simplexes, message):
    with pytest.raises(ValueError, match=message):
        ParameterSpace(bounds, ordered, simplexes)


def test_a_failed_run_is_left_out_rather_than_scored_as_zero():
    design = morris_design(unit_space(3), trajectories=10)
    scores = np.column_stack([100 + design.runs @ [1, 2, 3]] * 3)
    scores[1, 1], scores[4:, 2] = np.nan, np.inf
    summary = summary_of(design, scores)
    for estimate in (summary.mu_star, summary.low, summary.high):
        np.testing.assert_allclose(estimate[:, :2], [[1, 1], [2, 2], [3, 3]])
    assert summary.count.sum(axis=0).tolist() == [30, 28, 3]
    assert np.isnan(summary.mu_star[:, 2]).all()
    assert not select(summary).is_selected[:, 2].any()


def test_the_interval_is_the_percentile_bootstrap_s():
    effects = np.random.default_rng(3).lognormal(size=(1, 40, 1))
    ours = summarise_effects(effects, [[0]], resamples=20_000)
    theirs = stats.bootstrap([effects.ravel()], np.mean, confidence_level=0.9, method="percentile", rng=0)
    assert (ours.low.item(), ours.high.item()) == pytest.approx(theirs.confidence_interval, rel=0.02)


def test_the_top_percent_rule_counts_only_parameters_with_an_effect():
    # Eleven have an effect, so the top 10% ends at the second: 9. The third's interval reaches it.
    selection = select(intervals([10, 9, 8.6, 8, 7, 6, 5, 4, 3, 2, 1, *[0] * 30], 0.5))
    assert selection.cutoff.tolist() == [9]
    assert np.flatnonzero(selection.is_selected).tolist() == [0, 1, 2]
    assert selection.entry_percent[:5, 0].tolist() == [1, 10, 10, 28, 37]
    assert selection.rank_bin[:11, 0].tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6]
    assert selection.rank[10:13, 0].tolist() == [11, 12, 12]
    assert np.isnan(selection.entry_percent[11:]).all()


@pytest.mark.parametrize(
    ("mu_star", "verdict"),
    [
        ([9, 9.5, 9.9], "one multiplier"),
        ([9, 9.8, 10.6], "calibrate each"),
        ([9, 9, 2], "calibrate the large"),
        ([1, 1, 1], "none is large"),
    ],
)
def test_one_multiplier_needs_large_and_alike_members(mu_star, verdict):
    assert multiplier_test(intervals(mu_star, 0.5), np.array([9.0]))[0].tolist() == [verdict]


def test_sobol_indices_match_ishigami_s_despite_failed_runs():
    space = ParameterSpace(dict.fromkeys(["a", "fixed", "b", "c"], (-np.pi, np.pi)))
    a, fixed, b, c = sobol_runs(space, [0, 2, 3], 2048).T
    output = np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a) + 50 * fixed
    output[7] = np.nan
    indices, samples = sobol_indices(output, 3)
    assert samples == 2047
    np.testing.assert_allclose(indices[:, [0, 2]], [[0.314, 0.558], [0.442, 0.442], [0, 0.244]], atol=0.03)


@pytest.mark.parametrize("members", ["ab", "abcd"])
def test_a_constrained_set_that_is_selected_alone_has_all_the_variance(members):
    space = ParameterSpace(dict.fromkeys([*members, "fixed"], (0.1, 0.7)), simplexes=[list(members)])
    indices, samples = sobol_indices(sobol_runs(space, [0], 512)[:, 0], 1)
    assert samples == 512
    np.testing.assert_allclose(indices[0, [0, 2]], 1, atol=0.03)
