"""Maximum marginal likelihood over all pseudo-inputs, length scales and variances."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from .fit import Recipe, add_pseudo_inputs, starting_point
from .objective import Parameters, Solution
from .problem import Problem
from .search import Search

NOISE_FLOOR = 1e-3  # of the target's variance: left alone, FITC drives the noise to zero
MOST_ROUNDS = 200
_FEWEST_STEPS_PER_ROUND = 8
_FEWEST_BATCH_ROWS = 4000


class _Stage(NamedTuple):
    n_pseudo: int
    n_steps: int
    pseudo_pace: float
    strictness: float


_LEAD_UP = (
    _Stage(64, n_steps=100, pseudo_pace=1.0, strictness=0.005),
    _Stage(128, n_steps=80, pseudo_pace=1.0, strictness=0.005),
    _Stage(256, n_steps=60, pseudo_pace=0.6, strictness=0.02),
    _Stage(512, n_steps=30, pseudo_pace=0.4, strictness=0.1),
)


class Optimum(NamedTuple):
    parameters: Parameters
    solution: Solution
    n_steps: int
    is_converged: bool


def lead_up(problem: Problem, n_pseudo: int, seed: int) -> Iterator[Parameters]:
    """Where each of a series of cheaper, easier searches ends. The last has all `n_pseudo` pseudo-inputs.

    Met at once, the likelihood calls whatever is hard to fit noise, and never returns to it. These searches
    allow for only a small part of the uneven variance, so that they fit the values first.
    """
    n_rows, first = len(problem.x), _LEAD_UP[0]
    # The largest stage repays its time only before a search that is at least twice as large.
    most = min(n_rows / 6, max(n_pseudo / 2, _LEAD_UP[-2].n_pseudo))
    stages = [first, *(stage for stage in _LEAD_UP[1:] if stage.n_pseudo <= most)]
    last = first._replace(n_pseudo=n_pseudo, strictness=1)
    parameters = starting_point(problem, Recipe(n_pseudo, first.n_pseudo, noise_floor=NOISE_FLOOR), seed)
    for stage, following in pairwise([*stages, last]):
        search = Search(
            [problem],
            [parameters],
            batch_size=min(8 * stage.n_pseudo, n_rows),
            noise_floor=NOISE_FLOOR,
            seed=seed + stage.n_pseudo,
            pseudo_pace=stage.pseudo_pace,
            strictness=stage.strictness,
        )
        [parameters] = search.advance(stage.n_steps, learning_rate=0.1)
        # For a stricter search the variances are too large: go half of the way to those that fit best.
        misfit = Solution(parameters, *search.next_rows(), strictness=following.strictness).misfit()
        parameters = parameters._replace(signal=parameters.signal * misfit.clamp(0.01, 1).sqrt().float())
        parameters = add_pseudo_inputs(problem, parameters, min(following.n_pseudo, n_pseudo), seed)
        yield parameters


def converge(problem: Problem, n_pseudo: int, tolerance: float, seed: int) -> Optimum:
    """Go on from the lead-up until −ln p of all rows stops falling by `tolerance` nats a row.

    A round of Adam steps visits every row at least once, in batches of several rows per pseudo-input,
    which gain more in a second than full batches do. A round that gains less than three times the
    tolerance halves the learning rate. Two in a row that neither gain nor lose the tolerance end the
    search, and the best round is returned.
    """
    *_, best = lead_up(problem, n_pseudo, seed)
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
    learning_rate, latest, calm_rounds = 0.2, float(solution.objective()), 0
    for _ in range(MOST_ROUNDS):
        [parameters] = search.advance(steps_per_round, learning_rate)
        attempt = problem.solve(parameters)
        previous, latest = latest, float(attempt.objective())
        if latest < solution.objective():
            best, solution = parameters, attempt
        if previous - latest < 3 * tolerance:
            learning_rate /= 2
        calm_rounds = calm_rounds + 1 if abs(previous - latest) < tolerance else 0
        if calm_rounds == 2:
            break
    return Optimum(best, solution, search.n_steps, is_converged=calm_rounds == 2)
