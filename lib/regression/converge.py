"""Maximum marginal likelihood over all pseudo-inputs, length scales and variances."""

import math
from typing import NamedTuple

from .fit import Recipe, fit_parameters
from .objective import Parameters, Solution
from .problem import Problem
from .search import Search

NOISE_FLOOR = 1e-3  # of the target's variance: left alone, FITC drives the noise to zero
MOST_ROUNDS = 200
_FEWEST_STEPS_PER_ROUND = 8
_FEWEST_BATCH_ROWS = 4000


class Optimum(NamedTuple):
    parameters: Parameters
    solution: Solution
    n_steps: int
    is_converged: bool


def converge(problem: Problem, n_pseudo: int, tolerance: float, seed: int) -> Optimum:
    """Go on from a fast fit until −ln p of all rows stops falling by `tolerance` nats a row.

    A round of Adam steps visits every row at least once, in batches of several rows per pseudo-input,
    which gain more in a second than full batches do by Adam or L-BFGS. A round that gains less than the
    tolerance halves the learning rate. Two in a row that neither gain nor lose so much end the search,
    and the best round is returned.
    """
    warm_up = Recipe(
        n_pseudo=n_pseudo,
        n_search_pseudo=128,
        n_steps=120,
        batch_size=1024,
        learning_rate=0.1,
        noise_floor=3 * NOISE_FLOOR,
        autocorrelated=False,
    )
    [best] = fit_parameters([problem], warm_up, seed)
    solution = problem.solve(best)
    n_rows = len(problem.x)
    n_batches = max(1, n_rows // max(4 * n_pseudo, _FEWEST_BATCH_ROWS))
    steps_per_round = n_batches * math.ceil(_FEWEST_STEPS_PER_ROUND / n_batches)
    search = Search(
        [problem],
        [best],
        batch_size=n_rows // n_batches,
        noise_floor=NOISE_FLOOR,
        seed=seed,
        pseudo_pace=0.25,
    )
    learning_rate, latest, calm_rounds = 0.25, float(solution.objective()), 0
    for _ in range(MOST_ROUNDS):
        [parameters] = search.advance(steps_per_round, learning_rate)
        attempt = problem.solve(parameters)
        previous, latest = latest, float(attempt.objective())
        if latest < solution.objective():
            best, solution = parameters, attempt
        if previous - latest < tolerance:
            learning_rate /= 2
        calm_rounds = calm_rounds + 1 if abs(previous - latest) < tolerance else 0
        if calm_rounds == 2:
            break
    return Optimum(best, solution, search.n_steps, is_converged=calm_rounds == 2)
