"""The profile log-likelihood: the best that ℓ can be with one parameter held at a value."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.core.diagnosis.status import Status
from mlekit.core.local_search import optimize_from_start
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, build_equality_space
from mlekit.display.annotated_frame import attach_notes
from mlekit.errors import EstimationError
from mlekit.inference.covariance import CovarianceType
from mlekit.inference.covariance_estimate import CovarianceEstimate
from mlekit.inference.wald import compute_critical_value
from mlekit.progress import track_progress
from mlekit.terms import make_term_index

# In ℓ: a held fit that gains more than this shows that the fit was not the best.
MAX_PROFILE_GAIN = 1e-3
ENDPOINT_TOL = 1e-6  # of an interval's end, in standard errors
MAX_INTERVAL_LENGTH = 1e7  # standard errors: an interval that is still open so far out never closes
TANGENT_ATOL = 1e-12  # a derivative along the equalities that is more than rounding error
# In standard errors: a bracket so narrow has found the edge of the constraints.
CONSTRAINT_BOUNDARY_TOL = 1e-2
SECANT_STEPS, MAX_STEPS = 8, 100  # after the first so many, every other step is a bisection


@dataclass
class Profile:
    """r(v) = √(2 (ℓ̂ − max ℓ given θⱼ = v) / inflation), which is about |v − θ̂ⱼ| / its error.

    With a robust covariance, `inflation` is the robust variance over the Hessian's. That makes
    r standard normal again when the model is wrong (Stafford 1996).
    """

    problem: Problem
    optimum: LocalOptimum
    j: int
    std_error: float
    slopes: Array  # how the estimates move with θⱼ, to first order
    inflation: float
    solved_points: list[Array] = field(default_factory=list)

    @classmethod
    def from_fit(
        cls, problem: Problem, optimum: LocalOptimum, covariance: CovarianceEstimate, j: int
    ) -> Profile:
        column, variance = (
            covariance.bread_factor @ covariance.bread_factor[j],
            covariance.sandwich.reported_matrix[j, j],
        )
        if math.isnan(variance):
            raise ValueError(
                f"{problem.names[j]} has no clustered standard error, since one cluster "
                "determines it, and so it has no profile interval either."
            )
        if not variance > 0:  # fixed by the equalities, or by a bound
            tangent = build_equality_space(problem, optimum.x, optimum.scales).compute_tangent(
                optimum.x
            )[j]
            error = optimum.scales[j] if (abs(tangent) > TANGENT_ATOL).any() else 0.0
            return cls(problem, optimum, j, error, np.eye(len(column))[j], 1.0)
        inflation = variance / column[j] if covariance.options.type != CovarianceType.OPG else 1.0
        return cls(problem, optimum, j, math.sqrt(variance), column / column[j], inflation)

    def compute_root_statistic(self, value: float) -> float:
        """r at a value; infinity if the constraints or the function do not allow it."""
        j, optimum, names = self.j, self.optimum, self.problem.names
        lower, upper = np.full(len(names), -np.inf), np.full(len(names), np.inf)
        lower[j] = upper[j] = value
        fixed_problem = self.problem.with_constraints(Constraints.from_bounds(lower, upper, names))
        # Start from the nearest point that is solved, moved along the profile's line or not at all.
        nearest = min([optimum.x, *self.solved_points], key=lambda x: abs(x[j] - value))
        line = (
            self.slopes
            if nearest is optimum.x
            else (nearest - optimum.x) / (nearest[j] - optimum.x[j])
        )
        guesses = [
            np.where(np.isfinite(lower), value, x).clip(*self.problem.feasible_set.box)
            for x in (nearest + (value - nearest[j]) * line, nearest)
        ]
        try:
            with np.errstate(all="ignore"):
                constrained = optimize_from_start(
                    fixed_problem, min(guesses, key=self.problem.build_objective())
                )
        except EstimationError as error:
            if error.cause not in ("infeasible", "not finite"):
                raise
            return math.inf
        decrease = optimum.value - constrained.value
        if decrease < -MAX_PROFILE_GAIN:
            raise EstimationError(
                "not converged",
                f"With {names[j]} = {value:.6g} the log-likelihood is higher than in this fit, "
                "which is therefore only a local maximum. Fit again from the error's "
                ".search.x.",
                [names[j]],
                constrained.search,
            )
        # An unconverged fit's ℓ is too low, which would make the interval too short.
        if constrained.status == Status.NOT_CONVERGED:
            raise EstimationError(
                "not converged",
                f"With {names[j]} held at {value:.6g}, the search stopped short of a maximum, so "
                'the profile is unknown there. Use method="bootstrap".',
                [names[j]],
                constrained.search,
            )
        if constrained.status == Status.OK and value != optimum.x[j]:
            self.solved_points.append(constrained.x)
        return math.sqrt(2 * max(decrease, 0) / self.inflation)

    def compute_interval(self, critical_value: float) -> tuple[float, float]:
        """The values around the estimate for which r stays below `critical_value`."""
        return self._find_endpoint(-1, critical_value), self._find_endpoint(1, critical_value)

    def _find_endpoint(self, side: int, critical_value: float) -> float:
        center, bound = self.optimum.x[self.j], self.problem.feasible_set.box[side > 0][self.j]
        if self.std_error == 0 or center == bound:
            return center
        max_distance = abs(bound - center)
        # r is nearly linear in the distance, so the secant method needs few steps.
        inside, outside = 0.0, math.inf  # distances known to be within the interval, and beyond
        previous, distance = (0.0, 0.0), min(critical_value * self.std_error, max_distance)
        for count in range(MAX_STEPS):
            try:
                r = self.compute_root_statistic(
                    bound if distance == max_distance else center + side * distance
                )
            except EstimationError as error:
                # At the very edge of the constraints, Ipopt cannot tell whether they can be met.
                if (
                    error.search is not None
                    or outside - inside > CONSTRAINT_BOUNDARY_TOL * self.std_error
                ):
                    raise
                r = math.inf
            if abs(r - critical_value) < ENDPOINT_TOL:
                break
            if r < critical_value and (
                distance == max_distance or distance > MAX_INTERVAL_LENGTH * self.std_error
            ):
                return bound
            inside, outside = (distance, outside) if r < critical_value else (inside, distance)
            if outside - inside < ENDPOINT_TOL / 10 * self.std_error:
                return bound if outside == max_distance else center + side * inside
            slope = (r - previous[1]) / (distance - previous[0])
            previous = (distance, r) if r < math.inf else previous
            distance += (critical_value - r) / slope if 0 < slope < math.inf else math.inf
            if outside == math.inf:
                distance = min(distance, 5 * inside, max_distance)
            elif not inside < distance < outside or (count > SECANT_STEPS and count % 2):
                distance = (inside + outside) / 2
        return center + side * distance

    def compute_curve(self, interval: tuple[float, float]) -> tuple[Array, Array]:
        """Values a little beyond the interval, and how far ℓ has fallen at each."""
        center, name = self.optimum.x[self.j], self.problem.names[self.j]
        if self.std_error == 0:
            raise ValueError(f"{name} is fixed by the constraints, so it has no profile.")
        half_widths = np.subtract(interval, center)
        # An infinite end of the interval is drawn at 8 standard errors.
        half_widths = np.nan_to_num(
            half_widths, posinf=8 * self.std_error, neginf=-8 * self.std_error
        )
        lower, upper = self.problem.feasible_set.box
        low, high = (center + 1.5 * half_widths).clip(lower[self.j], upper[self.j])
        offsets = np.outer([low - center, high - center], np.linspace(0, 1, 21) ** 2)
        values = np.unique(center + offsets).clip(low, high)
        outward = sorted(values, key=lambda v: abs(v - center))  # so that each starts from the last
        roots = {v: self.compute_root_statistic(v) for v in track_progress(outward, "Profile")}
        return values, np.array([roots[v] ** 2 / 2 for v in values])


def compute_profile_intervals(
    problem: Problem,
    optimum: LocalOptimum,
    covariance: CovarianceEstimate,
    indices: list[int],
    level: float,
) -> pd.DataFrame:
    """Return `lower` and `upper` for the parameters at `indices`. An interrupt keeps those done."""
    dof = np.broadcast_to(covariance.sandwich.dof, len(problem.names))
    intervals, notes = {}, []
    try:
        for j in track_progress(indices, "Profiles"):
            profile = Profile.from_fit(problem, optimum, covariance, j)
            critical_value = float(compute_critical_value(level, dof[j]))
            intervals[problem.names[j]] = profile.compute_interval(critical_value)
    except KeyboardInterrupt:
        if not intervals:
            raise
        notes = [
            f"The profiles were interrupted after {len(intervals)} of {len(indices)} parameters."
        ]
    frame = pd.DataFrame(list(intervals.values()), make_term_index(intervals), ["lower", "upper"])
    return attach_notes(frame, notes)
