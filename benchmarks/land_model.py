"""The built-in model on synthetic hourly weather."""

import numpy as np
from costs import measure, show

from landaudit.lib.physics.land_model import parameter_sets, prepare_weather, simulate


def time_model(n_sites, n_years):
    time = np.datetime64("2001-01-01T01") + np.arange(8760 * n_years)
    rng, shape = np.random.default_rng(n_sites), (n_sites, len(time))
    forcing = {
        "precipitation": rng.exponential(2, shape) * (rng.random(shape) < 0.05),
        "air_temperature": rng.normal(281, 3, shape) - 14 * np.cos(np.arange(len(time)) * 2 * np.pi / 8760),
        "potential_evaporation": rng.uniform(0, 0.2, shape),
    }
    parameters = parameter_sets({"soil_class": rng.integers(1, 13, n_sites)})

    def run():
        simulate(prepare_weather(forcing, time, step_hours=1, latitude=np.full(n_sites, 45.0)), parameters)

    show("Python", f"built-in model, {n_sites} sites × {n_years} years", measure(run, repeats=2)[0])


if __name__ == "__main__":
    time_model(12, 3)
    time_model(99, 11)
