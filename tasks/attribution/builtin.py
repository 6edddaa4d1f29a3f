"""Run the built-in model with all parameters but a few drawn at random."""

from collections.abc import Collection, Sequence

import numpy as np

from ...lib.benchmark.panel import Panel
from ...lib.benchmark.parameter_efficiency import N_DRAWS, draw_parameters, score_draws
from ...lib.physics.land_model import simulate
from ...lib.physics.parameters import PARAMETERS
from ..benchmark.study import Study
from ..builtin_model import read_weather, runnable_sites


def scores_with_random_others(
    study: Study, model: str, panel: Panel, choices: Sequence[Collection[str]]
) -> list[np.ndarray]:
    """For each choice of parameters, the row scores of runs that know only those."""
    section, settings = study.project.models[model], study.project.benchmark
    runnable, _ = runnable_sites(study.snapshot, section)
    parameters = {s.name: runnable[s.name] for s in panel.stations if s.name in runnable}
    # Parameters that the model never reads, or that are the same everywhere, all share one set of runs.
    telling = {name for name in PARAMETERS if len({repr(its.get(name)) for its in parameters.values()}) > 1}
    known = [frozenset(telling.intersection(names)) for names in choices]
    kept = list(dict.fromkeys(known))
    drawn = draw_parameters(list(parameters.values()), kept, settings.seed)
    records = dict(zip(parameters, drawn.reshape(-1, len(parameters)).T, strict=True))
    numbers = {station.name: (number, station) for number, station in enumerate(panel.stations)}
    simulated = np.full((len(kept) * N_DRAWS, len(panel.site)), np.nan, np.float32)
    for sites in study.batches(parameters):
        weather = read_weather(study.snapshot, study.forcing, settings.step_seconds, sites)
        for site, (steps, its_weather) in weather.items():
            number, station = numbers[site]
            runs = simulate(its_weather, records[site][:, None], outputs=[study.target])[study.target]
            rows = np.searchsorted(steps.local_seconds, station.local_seconds)
            simulated[:, panel.site == number] = runs[:, 0, rows]
    by_choice = zip(kept, simulated.reshape(len(kept), N_DRAWS, -1), strict=True)
    scores = {names: score_draws(panel, runs) for names, runs in by_choice}
    return [scores[names] for names in known]
