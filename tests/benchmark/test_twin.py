"""The demo's split against the truth of its own generator."""

import pytest

from landaudit.analysis.shares import SHARES
from landaudit.lib.twin import generate, true_shares
from landaudit.warehouse import Warehouse

PLANTED = {"noisy-forcing": "forcing", "worse-parameters": "parameters", "worse-structure": "structure"}
BIN_WIDTHS = {"soil_moisture_10cm": 0.01, "latent_heat": 5}


@pytest.fixture(scope="module")
def found(demo_project):
    rows = Warehouse(demo_project).sql("from efficiencies where method = 'held-out'").to_dicts()
    return {(row["model"], row["target"]): row for row in rows}


@pytest.mark.parametrize(("version", "source"), PLANTED.items())
def test_each_fault_raises_its_own_share_and_no_other_source_leads(found, version, source):
    row, baseline = (found[name, "soil_moisture_10cm"] for name in (version, "baseline"))
    assert row[SHARES[source]] > baseline[SHARES[source]]
    assert row["leading_source"] in (source, None)


def test_the_shares_sum_to_one_and_follow_the_levels(found):
    for row in found.values():
        assert sum(row[column] for column in SHARES.values()) == pytest.approx(1)
        assert row["entropy_nats"] >= row["signal_nats"] >= row["forcing_nats"] - 1e-9
        missing = row["entropy_nats"] - row["model_nats"]
        assert row["noise_share"] * missing == pytest.approx(row["entropy_nats"] - row["signal_nats"])


def test_the_bounds_hold_for_the_truth(found):
    twin = generate(n_sites=14, n_years=4)
    held = [
        # The truth is itself measured, to about a hundredth.
        row[f"{SHARES[name]}_low"] - 0.01 <= share <= row[f"{SHARES[name]}_high"] + 0.01
        for (version, target), row in found.items()
        for name, share in true_shares(twin, version, target, BIN_WIDTHS[target]).items()
    ]
    assert sum(held) >= 0.9 * len(held)


def test_the_baselines_latent_heat_is_mostly_noise_and_the_forcing_is_not_blamed(found):
    row = found["baseline", "latent_heat"]
    truth = true_shares(generate(n_sites=14, n_years=4), "baseline", "latent_heat", 5)
    assert row["noise_share"] == pytest.approx(truth["noise"], abs=0.1)
    assert row["forcing_share"] < 0.05 and "forcing" not in row["summary"]
