"""Streamflow, snow and sensible heat at real sites, against scores that were worked out elsewhere."""

import numpy as np
import polars as pl
import pytest
from monitoring.synthetic import score_pair, verdicts
from projects import copy_study, run_stages

from landaudit.analysis.shared_steps import site_numbers
from landaudit.analysis.targets import declared_bins
from landaudit.warehouse import Warehouse

ADDED = {
    "snow": '[models.sac-sma-nldas]\nrun = "sac-sma"\nforcing = "nldas"',
    "basins": '[parameters.none]\npath = "unrouted.csv"\n'
    '[models.unrouted]\nrun = "sac-sma"\nforcing = "maurer"\nparameters = "none"',
}


@pytest.fixture(scope="module")
def study(real_data, tmp_path_factory):
    """Each is run on first use, up to its verdicts."""
    root = tmp_path_factory.mktemp("studies")

    def run(name):
        if not (folder := root / name).exists():
            with (copy_study(real_data, name, folder) / "landaudit.toml").open("a") as file:
                file.write(f"\n{ADDED.get(name, '')}\n")
            pl.read_csv(folder / "sites.csv").select("site", route_scale=0).write_csv(folder / "unrouted.csv")
            assert run_stages(folder, "ingest", "simulate", "benchmark", "monitor").problems == []
        return Warehouse(folder)

    return run


def medians(warehouse, model, *scores):
    return warehouse.sql("from skill where model = ?", [model]).select(pl.median(*scores)).row(0)


def test_every_published_nse_of_lake_erie_and_the_gain_from_calibration(study):
    erie = study("erie")
    published = pl.read_csv(erie.project.folder / "published-nse.csv")
    both = published.join(erie.sql("from skill"), ["model", "site"], "left")
    assert both["nse_right"].to_numpy() == pytest.approx(both["nse"].to_numpy(), abs=0.001)
    for model, nse in {
        "lstm": 0.788,
        "gr4j": 0.652,
        "mesh-svs": 0.453,
        "vic": 0.411,
        "vic-default": 0.286,
    }.items():
        assert medians(erie, model, "nse") == pytest.approx([nse], abs=0.001)
    assert erie.compare("vic-default", "vic").verdicts["verdict"].item() == "better"


def test_snow_of_nldas_and_of_the_built_in_model_on_two_forcings(study):
    snow = study("snow")
    assert medians(snow, "nldas-vic", "nse", "correlation") == pytest.approx([0.324, 0.851], abs=0.001)
    query = "select avg(simulated) / avg(observed) - 1 from pairs where model = 'nldas-vic' group by site"
    assert snow.sql(query).median().item() == pytest.approx(-0.51, abs=0.005)
    by_weather = snow.compare("sac-sma-nldas", "sac-sma").verdicts.row(0, named=True)
    assert by_weather["cause"] == "forcing" and by_weather["change_nats_low"] > 0
    # The stations' weather stops each summer, and the output that is withheld for it is no fault.
    assert snow.sql("from output_gaps").is_empty()


def test_basins_and_the_gain_from_routing(study):
    basins = study("basins")
    assert medians(basins, "sac-sma-ncar", "nse", "kge") == pytest.approx([0.616, 0.587], abs=0.001)
    assert basins.compare("unrouted", "sac-sma").verdicts["verdict"].item() == "better"
    # Routing delays water, and loses none.
    assert medians(basins, "sac-sma", "bias") == pytest.approx(medians(basins, "unrouted", "bias"), abs=0.005)


def test_sensible_heat_at_the_towers(study):
    skill = study("towers-heat").sql("from skill where target = 'sensible_heat'")
    assert skill.select(pl.median("nse", "correlation")).row(0) == pytest.approx([-0.35, 0.61], abs=0.005)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "old", "new"), [("erie", "vic", "gr4j"), ("snow", "nldas-vic", "sac-sma-nldas")]
)
def test_verdicts_on_flow_and_snow_are_seldom_false_and_find_planted_faults(study, name, old, new):
    rows = study(name).sql(
        """select site, time, target, a.observed, a.simulated as a, b.simulated as b
        from pairs a join pairs b using (site, time, target)
        where a.model = ? and b.model = ? order by all""",
        [old, new],
    )
    z, a, b, site = (*rows["observed", "a", "b"].to_numpy().T, site_numbers(rows["site"]))
    bins, rng = declared_bins(rows[0, "target"], 86_400), np.random.default_rng(0)

    def verdict(one, other):
        return verdicts([score_pair(site, rows["time"].to_numpy(), z, one, other, bins)], [bins])[0]

    # A coin at each station decides which side gets which model, so neither side is better.
    coins = (rng.random(site.max() + 1)[site] < 0.5 for _ in range(120))
    false = sum(
        verdict(np.where(coin, a, b), np.where(coin, b, a)) != "no detectable change" for coin in coins
    )
    print(f"\n{name}: {false} false verdicts of 120")
    assert false <= 0.05 * 120
    assert verdict(b, b * rng.lognormal(0, 0.4, len(b))) == "worse"
    assert verdict(b, (3 * b + z) / 4) == "better"
