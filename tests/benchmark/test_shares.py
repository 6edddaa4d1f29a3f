"""The arithmetic from levels and evidence to the five shares, on errors whose variances are chosen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.benchmark.shares import MEASURES, SOURCES, shares_in_nats
from landaudit.tasks.benchmark.sentences import describe_held_out

ENTROPY = 4.0
PARTS = ("noise", *SOURCES, "unresolved")


def left(variance):
    """The nats that an error of this variance, in bins, leaves unexplained."""
    return np.log(variance) / 2


def parts_of(noise, drift=0, lasting=0, own=0, parameters=0, structure=0, winter=0, control=(0, 0)):
    """`control` is what the control loses beyond `own`, at a known station and at an unseen one."""
    at_station = noise + drift + winter + lasting + own
    variances = {"forcing": at_station, "parameter": at_station + parameters}
    variances["model"] = variances["parameter"] + structure
    nats = {f"{name}_nats": ENTROPY - left(variance) for name, variance in variances.items()}
    evidence = dict.fromkeys(MEASURES, np.nan) | {
        "alone": left(at_station),
        "with far errors": left(at_station - drift - winter),
        "with errors a year away": left(at_station - drift / 2),
        "with near errors": left(noise),
        **{name: left(noise + own + control[0]) for name in MEASURES if name.startswith("control")},
        "control pooled": left(noise + own + control[1]),
        "control with near errors": left(noise),
    }
    return shares_in_nats({"entropy_nats": ENTROPY, **nats}, evidence)


def test_a_lasting_error_is_the_forcings_unless_the_control_has_it_too():
    assert parts_of(10, lasting=30)["forcing"] == pytest.approx(np.log(2))
    own = parts_of(10, own=30, structure=120)
    assert (own["forcing"], own["parameter"]) == pytest.approx((0, 0))
    assert own["structure"] + own["unresolved"] == pytest.approx(np.log(4))
    assert own["unresolved"] == pytest.approx(np.log(2) / 2)


@pytest.mark.parametrize("at_known_station", [0, 5, 12])
def test_a_loss_at_unseen_stations_that_the_control_shares_is_not_the_parameters(at_known_station):
    parts = parts_of(15, own=10, parameters=30, structure=100, control=(at_known_station, 30))
    assert parts["parameter"] == pytest.approx(0)


def test_a_level_loses_nothing_where_no_regression_improves_on_the_model():
    """The control's networks lose 30 there, but the level rests on the model."""
    parts = parts_of(10, own=30)
    assert (parts["forcing"], parts["unresolved"]) == pytest.approx((np.log(2), 0))


def test_an_error_that_lasts_a_winter_and_no_longer_is_the_forcings():
    assert parts_of(10, winter=30)["forcing"] == pytest.approx(np.log(2))


def test_drift_is_noise_and_its_offset_is_not_the_parameters():
    parts = parts_of(10, drift=30, parameters=90)
    assert parts["noise"] == pytest.approx(left(40))
    assert [parts[source] for source in SOURCES] == pytest.approx([0, 0, 0])


def test_what_may_be_drift_is_all_that_lasts_for_months_unless_it_ends_with_the_winter():
    assert parts_of(10, drift=30)["most_drift"] == pytest.approx(np.log(2))
    assert parts_of(10, winter=30)["most_drift"] == pytest.approx(0)


def test_with_exact_inputs_all_that_the_regressions_gain_is_the_structures():
    parts = parts_of(10, structure=80)
    assert parts["structure"] == parts["least_structure"] == pytest.approx(np.log(3))


@given(st.lists(st.floats(0, 4), min_size=len(MEASURES) + 3, max_size=len(MEASURES) + 3), st.booleans())
def test_whatever_was_measured_the_parts_are_not_negative_and_sum_to_what_is_missing(values, has_parameters):
    model, parameter, forcing = sorted(values[:3])
    nats = {"forcing_nats": forcing, "parameter_nats": parameter if has_parameters else np.nan}
    nats |= {"entropy_nats": ENTROPY, "model_nats": model}
    parts = shares_in_nats(nats, dict(zip(MEASURES, values[3:], strict=True)))
    assert np.nansum([parts[name] for name in PARTS]) == pytest.approx(ENTROPY - model)
    assert np.isnan(parts["parameter"]) != has_parameters
    assert not any(parts[name] < -1e-9 for name in PARTS)
    assert not any(parts[f"least_{source}"] > parts[source] for source in SOURCES)
    assert forcing - 1e-9 <= parts["signal"] <= ENTROPY


def test_the_sentence_gives_a_bound_for_what_is_shown_and_an_estimate_for_what_is_probable():
    row = {"model_nats": 1, "entropy_nats": 4, "leading_source": "forcing"}
    row |= {"forcing_share_low": 0.259, "parameter_share": 0.14}
    assert describe_held_out(row, ["forcing"], ["parameter"]) == (
        "The model supplies 25% of the information. At least 25% of what it misses can be recovered, and "
        "lies in the forcing. Probably about 14% lies in the parameters, but that is less certain. The "
        "largest source is the forcing. The remainder may be sensor noise and drift."
    )
    assert describe_held_out(row, [], ["parameter"]).endswith(
        "cannot tell that any of what it misses can be recovered. Probably about 14% lies in the parameters."
    )
