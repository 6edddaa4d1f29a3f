import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.benchmark.lags import lag_matrix


@pytest.mark.parametrize(("step_hours", "n_recent"), [(1, 15), (3, 5), (24, 1)])
@given(seed=st.integers(0, 999))
def test_each_column_is_its_span_of_the_past(step_hours, n_recent, seed):
    generator, per_day = np.random.default_rng(seed), 24 // step_hours
    forcing = generator.uniform(size=(40 * per_day, 2))
    forcing[generator.integers(len(forcing)), 1] = np.nan
    row = generator.integers(26 * per_day, len(forcing))
    past = forcing[: row + 1][::-1]
    days = past[n_recent:][: 25 * per_day].reshape(25, per_day, 2)
    expected = [*past[:n_recent, 0], *days[:, :, 0].mean(1), *past[:n_recent, 1], *days[:, :, 1].sum(1)]
    np.testing.assert_allclose(
        lag_matrix(forcing, step_hours, [False, True], rows=np.array([row]))[0], expected, 1e-6
    )


def test_six_hourly_forcings_give_240_inputs_once_615_hours_are_known():
    lags = lag_matrix(np.ones((700, 6)), 1, [False] * 6)
    assert lags.shape == (700, 240)
    assert np.flatnonzero(np.isfinite(lags).all(axis=1)).tolist() == list(range(614, 700))


def test_an_empty_record_gives_no_rows():
    assert lag_matrix(np.empty((0, 1)), 24, [True]).shape == (0, 26)


def test_a_step_that_does_not_divide_the_day_is_refused():
    with pytest.raises(ValueError, match="5 h"):
        lag_matrix(np.ones((9, 1)), 5, [True])
