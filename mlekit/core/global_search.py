"""Search for a higher maximum, where the known one may not be unique.

Short descents from other starts are cheap, and most end lower or at the known maximum. Only one
that ends higher is optimised and diagnosed in full. The stopping rule counts descents and
evaluations, never seconds, so results are reproducible and independent of `workers`.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.diagnosis.probes import MIN_OBJECTIVE_GAIN
from mlekit.core.diagnosis.status import Status
from mlekit.core.local_search import SearchOptions, build_monitored_objective, optimize_from_start
from mlekit.core.multistart import LocalOptimum, is_better_optimum
from mlekit.core.problem import Problem, build_equality_space, project_to_interior
from mlekit.errors import EstimationError
from mlekit.linalg import abs_or_one, whiten
from mlekit.optimize.descent import Basin, Descent, count_required_searches, run_descent
from mlekit.optimize.differences import compute_scales
from mlekit.optimize.hessian import build_quadratic_model
from mlekit.optimize.objective import Objective
from mlekit.optimize.quadratic_model import NOISE_SAFETY_FACTOR
from mlekit.optimize.quasi_newton import GradientAndHessian
from mlekit.optimize.starts import Start, StartRegion, draw_random_starts
from mlekit.parallel import parallel_map
from mlekit.progress import track_progress
from mlekit.warning_control import suppress_warnings

MAX_EVALUATIONS_PER_PARAMETER = 800
MAX_BATCH_SIZE = 8  # descents that are dispatched to the workers together
FULL_SEARCH_COST = 0.05  # the fraction of that limit that a full local search is charged
DISTINCT_VALUE_TOL = 0.01  # in ℓ: a short descent locates a maximum no more accurately
SEARCH_BOX_RATIO = 100  # to each parameter's magnitude; far beyond it, a solver may never return
CONSTRAINED_START_COUNT = 8  # under constraints that are not convex
SIGNIFICANT_GAIN = 2.0  # in ℓ
# A candidate with a scale that is smaller by this ratio may be spurious, as in a mixture with
# a component on a few close points. It must also gain without that many of its best observations.
SPURIOUS_SCALE_RATIO, SPURIOUS_OBSERVATION_COUNT = 4, 5
MAXIMUM_STATUSES = Status.OK, Status.KINK
FINAL_STATUSES = Status.UNBOUNDED, Status.CANCELLED_PARAMETER  # no other start can change these


class GlobalSearchStatus(Enum):
    """What the search for other maxima did."""

    NOT_RUN = auto()
    NO_BETTER_OPTIMUM = auto()
    FOUND_BETTER_OPTIMUM = auto()
    INTERRUPTED = auto()


@dataclass(frozen=True)
class GlobalSearchResult:
    """The end of each local search, the best first, and what the global search found."""

    optima: tuple[LocalOptimum, ...]
    status: GlobalSearchStatus = GlobalSearchStatus.NOT_RUN
    start_count: int = 1  # how many of the optima came from the user's starts
    completed_starts: tuple[int, int] | None = None  # done and requested, if they were interrupted
    initial_optimum: LocalOptimum | None = None  # from the user's starts, if a better one was found
    higher_value: float | None = None  # a significantly higher Q, at a point that is no maximum

    @property
    def best(self) -> LocalOptimum:
        return self.optima[0]


def run_global_search(
    problem: Problem, result: GlobalSearchResult, x0: Array, options: SearchOptions
) -> GlobalSearchResult:
    """Search for a maximum above `result.best`. `x0` is the user's start."""
    if problem.criterion.is_concave and problem.constraints is None:
        return result
    objective = build_monitored_objective(problem, options.monitor)
    with suppress_warnings():
        x0, options = project_to_interior(objective, x0), replace(options, method="robust")
        search = _GlobalSearch(problem, objective, options, list(result.optima), x0)
        try:
            for _ in track_progress(
                search.iterate_steps(), "Global search", status=search.format_status
            ):
                pass
        except KeyboardInterrupt:
            if search.best.status is not Status.OK:
                raise
            search.status = GlobalSearchStatus.INTERRUPTED
    is_higher = search.highest_invalid_value > search.best.value + SIGNIFICANT_GAIN
    return replace(
        result, optima=tuple(search.optima), status=search.status,
        initial_optimum=None if search.best is result.best else result.best,
        higher_value=search.highest_invalid_value if is_higher else None,
    )  # fmt: skip


@dataclass
class _GlobalSearch:
    """The state of one global search. Its generators yield after each unit of work."""

    problem: Problem
    objective: Objective
    options: SearchOptions
    optima: list[LocalOptimum]  # the best first
    x0: Array  # the user's start or, while every search has failed, that of the best one
    status: GlobalSearchStatus = GlobalSearchStatus.NOT_RUN
    highest_invalid_value: float = -np.inf  # among candidates that are no maximum
    evaluation_count: int = 0
    max_evaluations: int = 0
    rng: np.random.Generator = field(init=False)

    @property
    def best(self) -> LocalOptimum:
        return self.optima[0]

    def format_status(self) -> str:
        remaining = (
            f"at most {max(self.max_evaluations - self.evaluation_count, 0):,} evaluations left"
        )
        if self.best.status is not Status.OK:
            return f"no maximum yet; {remaining}"
        return (
            f"maximum found at {self.best.value:z.8g}; {remaining}; interrupt to stop and keep it"
        )

    def iterate_steps(self) -> Iterator[None]:
        while not (self.problem.criterion.is_concave or self.best.status in FINAL_STATUSES):
            yield from self._search_around(centre := self.best)
            # A better optimum is a new centre, unless it is degenerate.
            if self.best is centre or self.best.status is Status.DEGENERATE:
                break
        if self.problem.constraints and not _has_convex_lagrangian(self.problem, self.best):
            self._initialize_rng()
            x, bounds = self.best.x, self.problem.box
            for start in draw_random_starts(
                0 * x, abs_or_one(x), *bounds, CONSTRAINED_START_COUNT, self.rng
            ):
                self._try_candidate(start)
                yield

    def _initialize_rng(self) -> None:
        if self.status is GlobalSearchStatus.NOT_RUN:
            self.status, self.rng = (
                GlobalSearchStatus.NO_BETTER_OPTIMUM,
                np.random.default_rng(self.options.seed),
            )

    def _search_around(self, centre: LocalOptimum) -> Iterator[None]:
        """Run descents until the stopping rule holds, or one leads to a better maximum."""
        objective, free, to_parameters = _build_descent_objective(
            self.problem, self.objective, centre
        )
        criterion, x0, basin, box = self.problem.criterion, self.x0[free], None, np.inf
        if centre.status in MAXIMUM_STATUSES:
            point = objective.evaluate_point(centre.x[free])
            scales = (
                centre.scales[free]
                if centre.status is Status.OK
                else compute_scales(objective, point.x)
            )
            if not (
                indices := criterion.find_nonconcave_parameters(objective, point, centre, scales)
            ):
                return
            radii = criterion.compute_search_radius(point, scales)
            region, box = (
                StartRegion(point.x, x0, radii, indices),
                SEARCH_BOX_RATIO * (abs(point.x) + abs(x0) + radii),
            )
            factor = np.linalg.pinv(centre.inverse_hessian_factor[free] / scales[:, None]) / scales
            basin = Basin(point.x, point.value, factor)
        else:  # the end may be arbitrarily far away, so the start is the better centre
            indices, self.evaluation_count = (
                np.flatnonzero(objective.lower < objective.upper).tolist(),
                0,
            )
            region = StartRegion(x0, x0, abs_or_one(x0), indices)
        self._initialize_rng()
        self.max_evaluations = MAX_EVALUATIONS_PER_PARAMETER * len(free)
        bounds = objective.lower, objective.upper
        evaluate, minima = partial(self._evaluate_batch, objective), []
        for j in indices:
            minima += region.scan_coordinate(evaluate, bounds, j)
            yield
        starts = region.generate_starts(evaluate, bounds, minima, self.rng)
        boxed = replace(
            objective, lower=np.maximum(bounds[0], -box), upper=np.minimum(bounds[1], box)
        )
        descend = partial(run_descent, boxed, basin, centre.linear_predictors)
        with closing(self._iterate_descents(descend, starts)) as descents:
            for descent in descents:
                if _is_candidate(descent, self.best):
                    self.evaluation_count += round(FULL_SEARCH_COST * self.max_evaluations)
                    self._try_candidate(to_parameters(descent.x))
                yield
                if self.best is not centre and self.best.status is Status.OK:
                    return

    def _iterate_descents(
        self, descend: Callable[[Start], Descent], starts: Iterator[Start]
    ) -> Generator[Descent]:
        """Yield descents, in batches no larger than the stopping rule still requires."""
        values, search_count, has_unconverged = [-self.best.value], 1, False

        def count_remaining() -> int:
            is_missing = self.best.status is not Status.OK  # a maximum is presumed to exist
            return (
                count_required_searches(len(values) + has_unconverged + is_missing) - search_count
            )

        def run_task(start: Start | None) -> Descent | None:
            with suppress_warnings():  # in a worker too
                return descend(start) if start else None

        while (remaining := count_remaining()) > 0:
            batch = list(islice(starts, min(remaining, MAX_BATCH_SIZE)))
            # parallel_map repeats its first task here to verify the workers. The scans have done
            # that with one evaluation, so the first task is empty.
            results = parallel_map(
                run_task, [None, *batch], "", len(batch) + 1, self.options.workers
            )
            with closing(results):
                for descent in filter(None, results):
                    self.evaluation_count += descent.evaluation_count
                    yield descent
                    if self.evaluation_count > self.max_evaluations:
                        return
                    if descent.value == np.inf:  # the start is outside the domain
                        continue
                    search_count += 1
                    if not descent.has_converged:  # all such ends count as one more maximum
                        has_unconverged = True
                    elif min(abs(descent.value - value) for value in values) > DISTINCT_VALUE_TOL:
                        values.append(descent.value)

    def _evaluate_batch(self, objective: Objective, points: Array) -> Array:
        self.evaluation_count += len(points)
        if (workers := self.options.workers) == 1:
            return objective.evaluate_batch(points)
        task = partial(_evaluate_silently, objective)
        return np.array(list(parallel_map(task, points, "", len(points), workers)))

    def _try_candidate(self, start: Array) -> None:
        """Run a full local search from `start`, and keep its optimum if that is the best."""
        try:
            candidate = optimize_from_start(self.problem, start, self.options)
        except EstimationError:
            return
        has_maximum = self.best.status is Status.OK
        if not is_better_optimum(candidate, self.best) or (
            has_maximum and _is_spurious(self.objective, candidate, self.best)
        ):
            return
        if has_maximum and candidate.status is not Status.OK:
            self.highest_invalid_value = max(self.highest_invalid_value, candidate.value)
        else:
            self.optima.insert(0, candidate)
            self.status = GlobalSearchStatus.FOUND_BETTER_OPTIMUM
            self.x0 = self.x0 if candidate.status in MAXIMUM_STATUSES else start


def _is_candidate(descent: Descent, best: LocalOptimum) -> bool:
    """Return whether `descent` may lead to a better optimum."""
    tolerance = MIN_OBJECTIVE_GAIN + NOISE_SAFETY_FACTOR * best.noise
    tolerance += 0 if best.status is Status.OK else DISTINCT_VALUE_TOL
    gain = -descent.value - best.value
    if best.status is Status.DEGENERATE:
        # That point is higher than any maximum, and a descent that has not converged is on its way
        # to another such point.
        return descent.has_converged and tolerance < abs(gain) < np.inf
    return gain > tolerance


def _build_descent_objective(
    problem: Problem, objective: Objective, centre: LocalOptimum
) -> tuple[Objective, Array, Callable[[Array], Array]]:
    """Return the objective in the parameters left free by equalities, their indices, and θ(u)."""
    free = np.arange(len(centre.x))
    to_parameters: Callable[[Array], Array] = np.copy
    if problem.constraints is not None:
        space = build_equality_space(problem, centre.x, centre.scales)
        free, to_parameters = space.free, space.build_point
        objective = replace(
            space.objective, lower=objective.lower[free], upper=objective.upper[free]
        )
    function = partial(_evaluate_or_nan, objective.function)
    if problem.criterion.has_scores:  # BHHH's differences then cost less than exact Hessians
        objective = replace(
            objective, function=function, gradient=None, hessian=None, jacobian=None
        )
        return objective, free, to_parameters
    return replace(objective, function=function), free, to_parameters


def _evaluate_silently(objective: Objective, x: Array) -> float:
    with suppress_warnings():
        return objective(x)


def _evaluate_or_nan(function: Callable[[Array], Any], x: Array) -> Any:
    """An exception far from the maximum must not lose the fit."""
    try:
        return function(x)
    except Exception:
        return np.nan


def _is_spurious(objective: Objective, candidate: LocalOptimum, best: LocalOptimum) -> bool:
    """Return whether `candidate` is degenerate, or is sharp and gains from few observations."""
    if candidate.status is Status.DEGENERATE:
        return True
    if not (best.scales > SPURIOUS_SCALE_RATIO * candidate.scales).any():
        return False
    gains = objective.evaluate_contributions(best.x) - objective.evaluate_contributions(candidate.x)
    remaining = np.sort(gains)[:-SPURIOUS_OBSERVATION_COUNT]
    is_large_sample = len(gains) > 4 * SPURIOUS_OBSERVATION_COUNT
    return gains.sum() < SIGNIFICANT_GAIN or (is_large_sample and remaining.sum() < 0)


def _has_convex_lagrangian(problem: Problem, best: LocalOptimum) -> bool:
    """Return whether f + λᵀc is convex in every direction, and not only along the constraints.

    For quadratic f and c, that makes a constrained minimum global (Moré 1993).
    """
    constraints, objective = problem.feasible_set.all_constraints, problem.build_objective()
    if best.status is not Status.OK or constraints.linear.all():
        return True
    multipliers = problem.feasible_set.compute_multipliers(objective, best.x, best.scales)[0]
    if not multipliers[~constraints.linear].any():
        return True
    model = build_quadratic_model(objective, objective.evaluate_point(best.x), order=1, hold=False)
    H = GradientAndHessian.from_model(model).M + constraints.hessian(best.x, multipliers)
    return bool((whiten(H)[1] >= 0).all())
