"""Minimise or maximise any function of a vector."""

import copy
import math
import numbers
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from typing import Any, TypedDict, Unpack

import numpy as np

from mlekit.arrays import Array
from mlekit.errors import (
    EstimationError,
    format_suggestion,
    validate_choice,
    validate_count,
    validate_flag,
)
from mlekit.optimize.arguments import (
    validate_limit,
    validate_objective_function,
    validate_search_space,
)
from mlekit.optimize.evolution import iterate_evolution
from mlekit.optimize.generations import DEFAULT_RESTARTS, EvolutionState, PopulationSampler
from mlekit.optimize.local import LOCAL_METHODS, iterate_local_search
from mlekit.optimize.objective import Calls, Objective
from mlekit.optimize.population import sample_latin_hypercube
from mlekit.optimize.ring_evolution import iterate_ring_evolution
from mlekit.optimize.run import Steps, run_algorithm
from mlekit.optimize.search import Search, Step

EVOLUTIONS = {"evolution": iterate_evolution, "ring-evolution": iterate_ring_evolution}
METHODS = [*EVOLUTIONS, *LOCAL_METHODS]
POPULATION_RANGE = 8, 100_000
MIN_START_SAMPLE_SIZE = 10
RESUME_VALUE_RTOL = 1e-12  # of the change in f at the best point, relative to the gain so far


class Options(TypedDict, total=False):
    """The keywords of `minimize` and `maximize`."""

    bounds: Any
    method: str | None
    seed: int
    max_evals: float | None
    max_time: float | None
    target: float | None
    callback: Callable[[Step], object] | None
    vectorized: bool
    population: int | None
    restarts: int
    resume: Search | None


def minimize(f: Callable[[Array], Any], start: Any = None, **options: Unpack[Options]) -> Search:
    """Find the x that minimises f(x). A point where f is NaN or infinite is rejected.

    An interrupt ends the search and returns the best point so far.

    Parameters
    ----------
    f : callable
        Takes a one-dimensional array and returns a number.
    start : array_like, optional
        The initial point. Required unless every variable has both bounds.
    **options
        bounds : sequence
            A (lower, upper) pair for each variable, or one pair for all. None is an open side.
        method : str
            "evolution" searches the whole box, and is the default if every variable has both
            bounds; "ring-evolution" is its classic form. "robust", the default otherwise,
            "newton", "bfgs" and "nelder-mead" find a local minimum.
        seed : int, default 0
            The same seed gives the same search.
        max_evals, max_time, target : float
            Stop after this many calls of `f`, after this many seconds, or once f <= target.
        callback : callable
            Receives each iteration's Step. If it returns True, the search stops.
        vectorized : bool, default False
            Whether `f` takes a row for each of several points and returns a number for each.
        population, restarts : int
            An evolution's population size, and its maximum number of further populations.
        resume : Search
            An earlier search of the same `f`, to continue. The limits apply to the continuation.

    Returns
    -------
    Search
        The best point `x`, its `value`, whether the search `converged`, and its iterations.

    Examples
    --------
    >>> def two_valleys(x):
    ...     return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0]
    >>> minimize(two_valleys, [2]).x.round(3)
    array([0.96])
    >>> search = minimize(two_valleys, bounds=[(-3, 3)])
    >>> search.x.round(3), search.converged
    (array([-1.036]), True)
    """
    return optimize(f, start, 1, options)


def maximize(f: Callable[[Array], Any], start: Any = None, **options: Unpack[Options]) -> Search:
    """Find the x that maximises f(x).

    Parameters
    ----------
    f : callable
        Takes a one-dimensional array and returns a number.
    start : array_like, optional
        The initial point. Required unless every variable has both bounds.
    **options
        As for `minimize`; the search stops once f >= `target`.

    Returns
    -------
    Search
        The best point `x`, its `value`, whether the search `converged`, and its iterations.

    Examples
    --------
    >>> search = maximize(lambda x: x[0] * (1 - x[0]), bounds=[(0, 1)])
    >>> round(search.value, 6)
    0.25
    """
    return optimize(f, start, -1, options)


@dataclass(frozen=True)
class Plan:
    """A search's settings and state, from which it resumes. Stored searches pickle these names."""

    start: Array | None
    lower: Array
    upper: Array
    sign: int
    method: str
    seed: int
    population: int | None
    restarts: int
    vectorized: bool
    memory: EvolutionState = field(default_factory=EvolutionState)


def optimize(
    f: Any, start: Any, sign: int, options: Options, scatter: PopulationSampler | None = None
) -> Search:
    """Minimise sign * f. An evolution draws its initial population with `scatter`, if given."""
    for name in options:
        if name not in Options.__annotations__:
            raise TypeError(
                f"There is no option {name}. {format_suggestion(name, Options.__annotations__)}"
            )
    previous = options.get("resume")
    target, callback = options.get("target"), options.get("callback")
    if not (target is None or isinstance(target, numbers.Real) and not math.isnan(target)):
        raise ValueError(f"target must be a number, but it is {target!r}.")
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function, but it is {callback!r}.")

    plan = (
        create_plan(start, sign, options)
        if previous is None
        else restore_plan(previous, sign, options)
    )
    objective = Objective(
        validate_objective_function(f, "f", plan.vectorized), plan.lower, plan.upper, sign,
        vectorized=plan.vectorized, max_evals=validate_limit("max_evals", options.get("max_evals")),
    )  # fmt: skip
    if previous is not None:
        validate_same_function(objective, previous)

    if plan.method in EVOLUTIONS:
        algorithm = EVOLUTIONS[plan.method](
            objective, plan.start, seed=plan.seed, size=plan.population,
            restarts=plan.restarts, scatter=scatter, memory=plan.memory,
        )  # fmt: skip
    else:
        algorithm = iterate_from_start(
            objective, plan.start if previous is None else previous.x, plan
        )
    search = run_algorithm(
        plan.method, algorithm, objective, target=target, callback=callback,
        max_time=validate_limit("max_time", options.get("max_time")), catch_interrupt=True,
        stop_on_divergence=plan.method in LOCAL_METHODS,
    )  # fmt: skip
    search = replace(
        search if previous is None else merge_resumed_search(previous, search, sign), state=plan
    )
    if not math.isfinite(search.value):
        message = (
            f"The function was NaN or infinite at all {search.evaluations} points tried. Check "
            "its data for NaN, or give a start or narrower bounds where it is a number."
        )
        raise EstimationError("not finite", message, search=search)
    return search


def iterate_from_start(objective: Objective, start: Array | None, plan: Plan) -> Steps:
    """Run a local search from `start`, or else from the best point of a Latin hypercube."""
    if start is None:
        size, rng = MIN_START_SAMPLE_SIZE + len(plan.lower), np.random.default_rng(plan.seed)
        points = sample_latin_hypercube(plan.lower, plan.upper, size, rng)
        start = points[objective.evaluate_batch(points).argmin()]
    if objective(start) == math.inf:
        message = (
            f"The function is NaN or infinite at the start, {np.array2string(start, threshold=8)}. "
            "Start where it is a number, or check its data for NaN."
        )
        raise EstimationError("not finite", message)
    return (yield from iterate_local_search(objective, start, LOCAL_METHODS[plan.method])).stop


def create_plan(start: Any, sign: int, options: Options) -> Plan:
    start, lower, upper = validate_search_space(start, options.get("bounds"))
    has_finite_bounds = np.isfinite(upper - lower).all()
    default, method = "evolution" if has_finite_bounds else "robust", options.get("method")
    method = default if method is None else validate_choice("method", method, METHODS)
    if (population := options.get("population")) is not None:
        population = validate_count("population", population, *POPULATION_RANGE)
    seed = validate_count("seed", options.get("seed", 0), 0)
    restarts = validate_count("restarts", options.get("restarts", DEFAULT_RESTARTS), 0)
    vectorized = validate_flag("vectorized", options.get("vectorized", False))
    return Plan(start, lower, upper, sign, method, seed, population, restarts, vectorized)


def restore_plan(previous: Any, sign: int, options: Options) -> Plan:
    """Return a copy of the plan of `previous`, whose settings `options` must not change."""
    plan = getattr(previous, "state", None)
    if not isinstance(plan, Plan) or plan.sign != sign:
        name = "minimize" if sign > 0 else "maximize"
        raise ValueError(f"resume must be the result of an earlier call of {name}.")
    settings: dict[str, Any] = vars(plan) | {"bounds": np.column_stack([plan.lower, plan.upper])}
    requested = create_plan(plan.start, sign, settings | options)  # type: ignore[arg-type]
    for name in ("lower", "upper", "method", "seed", "population"):
        if not np.array_equal(getattr(requested, name), getattr(plan, name)):
            setting = "bounds" if name in ("lower", "upper") else name
            raise ValueError(
                f"A resumed search keeps its {setting}. To change that, begin a new search from "
                "the old one's best point: start=search.x."
            )
    return replace(requested, memory=copy.deepcopy(plan.memory))


def validate_same_function(objective: Objective, previous: Search) -> None:
    with np.errstate(all="ignore"):
        value = objective.sign * objective(previous.x)
    gain = abs(previous.steps[0].value - previous.value)
    if not math.isclose(value, previous.value, abs_tol=RESUME_VALUE_RTOL * gain):
        raise ValueError(
            f"At the earlier search's best point f was {previous.value:.10g} and is now "
            f"{value:.10g}, so it has changed or is random. Begin a new search: start=search.x."
        )


def merge_resumed_search(previous: Search, continuation: Search, sign: int) -> Search:
    """Join a search and its continuation, with cumulative counts and best values."""
    steps, evaluations, seconds = (
        list(previous.steps),
        previous.evaluations,
        previous.steps[-1].seconds,
    )
    for step in continuation.steps[1:] or continuation.steps:
        best = min(step, steps[-1], key=lambda candidate: sign * candidate.value)
        totals = step.evaluations + evaluations, step.seconds + seconds
        steps.append(
            Step(best.x, best.value, step.criterion, step.population, *totals, step.algorithm)
        )
    calls = Calls(*map(sum, zip(astuple(previous.calls), astuple(continuation.calls))))
    return replace(continuation, steps=tuple(steps), calls=calls)
