"""The criterion of GMM for a given weighting matrix, with its own optimality conditions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from mlekit.arrays import Array
from mlekit.core.criterion import Bounds, Criterion, differentiate_rows
from mlekit.core.diagnosis.probes import MIN_OBJECTIVE_GAIN, select_leading_components
from mlekit.core.diagnosis.status import Diagnosis, Status
from mlekit.core.multistart import LocalOptimum
from mlekit.estimators.moment_function import (
    Linearization,
    MomentFunction,
    compute_inverse_factor,
)
from mlekit.inference.wald import compute_wald_statistic
from mlekit.optimize.differences import make_probe_direction
from mlekit.optimize.objective import Calls, Objective, Point
from mlekit.optimize.quadratic_model import NOISE_SAFETY_FACTOR
from mlekit.optimize.search import Stop

MIN_RESTART_STEP = 3e-3  # in standard errors: a Gauss-Newton step that is still worth taking
MIN_SINGULAR_VALUE = 1e-3  # of R G, in directions where Q has curvature 1 and so R G is about 1
GOOD_FIT_PVALUE = 0.05  # of J: above it, no other minimum can fit the moments much better
# Within so many standard errors, so much nonlinearity calls for a global search.
LINEARITY_RADIUS, MAX_LOCAL_NONLINEARITY = 3, 0.25
LINEAR_MOMENT_RTOL = 1e-7  # the nonlinearity of linear moments, through rounding
# Secants of these lengths, in standard errors, pass over small kinks and discontinuities. They
# serve as G if they agree, and if the estimate is near to where they lead.
SHORT_SECANT, LONG_SECANT, SECANT_RTOL, MAX_SECANT_STEP = 0.2, 0.6, 0.05, 0.1
SECANT_CALIBRATION_ROUNDS = 3
NOMINAL_SAMPLE_SIZE = 1000  # behind aggregate moments, for the radius of the global search
PERFECT_FIT_RTOL = 1e-6  # a moment whose rows have shrunk so far is met by each observation


@dataclass(frozen=True, eq=False)
class MomentCriterion(Criterion):
    """Q(θ) = −½ gᵀW g = −½ rᵀr, with residuals r = R g for a factor R of W = RᵀR.

    With W = S⁻¹ that is −J/2, and falls by ½ one standard error away, as a log-likelihood does.
    The scores are −GᵀW gᵢ, and the bread is (GᵀW G)⁻¹.
    """

    moments: MomentFunction
    weight_factor: Array  # R
    std_deviations: Array  # of each element of g
    reference: Linearization  # G where the weights were computed, to size later differences
    is_efficient: bool = True  # whether W estimates S⁻¹
    is_continuous: bool = False  # whether W is S(θ)⁻¹, updated at each θ
    estimate: Array | None = None  # where the bootstrap centres the moments
    is_likelihood = False
    _jacobian_cache: dict[tuple[bytes, bytes, float], Array] = field(
        default_factory=dict, init=False
    )

    @property
    def has_scores(self) -> bool:  # type: ignore[override]
        return self.moments.covariance_factor is None

    @property
    def compute_gradient(self) -> Callable[[Array], Array] | None:  # type: ignore[override]
        return self._compute_exact_gradient if self.compute_hessian else None

    @property
    def compute_hessian(self) -> Callable[[Array], Array] | None:  # type: ignore[override]
        is_known = self.moments.exact_hessian and not self.is_continuous
        return self._compute_exact_hessian if is_known else None

    def _compute_exact_gradient(self, theta: Array) -> Array:
        residuals, jacobian = self.linearize_residuals(theta)
        return -residuals @ jacobian

    def _compute_exact_hessian(self, theta: Array) -> Array:
        (residuals, jacobian), moments = self.linearize_residuals(theta), self.moments
        assert moments.exact_hessian is not None
        curvature = moments.exact_hessian(theta, moments.weights, residuals @ self.weight_factor)
        return -jacobian.T @ jacobian - curvature

    def evaluate_contributions(self, theta: Array) -> float:
        residuals = self.get_weight_factor(theta).dot(self.moments.evaluate_sum(theta))
        return -0.5 * float(residuals.dot(residuals))

    def get_weight_factor(self, theta: Array) -> Array:
        if self.is_continuous:
            return compute_inverse_factor(self.moments.compute_covariance(theta))
        return self.weight_factor

    def linearize_moments(self, theta: Array) -> Linearization:
        return self.moments.linearize_moments(theta, self.std_deviations, self.reference)

    def linearize_residuals(self, theta: Array) -> tuple[Array, Array]:
        """Return the residuals R g and their Jacobian R G."""
        R = self.get_weight_factor(theta)
        return R @ self.moments.evaluate_sum(theta), R @ self.linearize_moments(theta).G

    def get_linearization(self) -> Callable[[Array], tuple[Array, Array]] | None:
        return None if self.is_continuous else self.linearize_residuals

    def compute_expected_information(self, theta: Array) -> Array:  # type: ignore[override]
        """Return GᵀW G, which is minus the Hessian of Q on average."""
        jacobian = self.linearize_residuals(theta)[1]
        return jacobian.T @ jacobian

    def compute_bread_factor(self, theta: Array, hessian_factor: Array, noise: float) -> Array:
        """Return a factor of (GᵀW G)⁻¹ within the span of `hessian_factor`."""
        if not hessian_factor.size:
            return hessian_factor
        jacobian = self._differentiate_residuals(theta, hessian_factor, noise)
        change_of_basis = np.linalg.inv(np.linalg.qr(jacobian, "r"))
        factor = hessian_factor @ change_of_basis
        self._jacobian_cache[theta.tobytes(), factor.tobytes(), noise] = jacobian @ change_of_basis
        return factor

    def compute_scores(
        self, theta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        WG = self.get_weight_factor(theta).T @ self._differentiate_residuals(
            theta, directions, noise
        )
        return self.moments.evaluate_deviations(theta) @ -WG

    def iter_score_derivatives(
        self, theta: Array, directions: Array, steps: Array, bounds: Bounds, noise: float
    ) -> Iterator[Array]:
        """Differentiate the gᵢ alone, with W and G held at `theta`."""
        jacobian = self._differentiate_residuals(theta, directions, noise)
        WG = self.get_weight_factor(theta).T @ jacobian

        def compute_scores(point: Array) -> Array:
            return (self.moments.evaluate_rows(point) @ -WG).ravel()

        for step in steps.T:
            derivatives = differentiate_rows(compute_scores, theta, step[:, None], bounds, noise)
            yield derivatives.reshape(-1, WG.shape[1])

    def with_weights(self, weights: Array) -> MomentCriterion:
        """Return a resample, with the moments recentred so that they hold at the estimate.

        Otherwise the bootstrap population would have no true θ (Hall and Horowitz 1996).
        """
        theta = self.estimate
        assert theta is not None
        # The simulation's noise is not resampled, so the resampling error is inflated in its place.
        weights = self.moments.weights + np.sqrt(self.moments.variance_inflation) * (
            weights - self.moments.weights
        )
        moments = replace(self.moments, weights=weights, center=self.moments.evaluate_sum(theta))
        return replace(
            self, moments=moments, weight_factor=self.get_weight_factor(theta), is_continuous=False,
            reference=self.reference._replace(theta=theta * np.nan),
        )  # fmt: skip

    def clear_cache(self) -> None:
        self.moments.cache.sums.clear()
        self.moments.cache.rows.clear()

    def compute_j_statistic(self, optimum: LocalOptimum, directions: Array) -> tuple[float, int]:
        """Return Hansen's J and its degrees of freedom, if θ is free to move along `directions`.

        With other weights than S⁻¹, gᵀW g is not χ². But the combinations Nᵀg that the parameters
        cannot move (NᵀG = 0) are normal with covariance NᵀS N, and the Wald test of them is J.
        """
        theta, moments, free_count = optimum.x, self.moments, directions.shape[1]
        df = len(moments.labels) - free_count
        if self.is_efficient or not df:
            return -2 * optimum.value, df
        R = compute_inverse_factor(S := moments.compute_covariance(theta))
        G = moments.differentiate_along(theta, directions, optimum.noise)
        N = R.T @ np.linalg.qr(R @ G, "complete")[0][:, free_count:]
        return compute_wald_statistic(moments.evaluate_sum(theta) @ N, N.T @ S @ N), df

    def refine_diagnosis(self, objective: Objective, optimum: LocalOptimum) -> LocalOptimum:
        """G must have full rank, and Q need have no second derivative."""
        is_rough = optimum.status in (Status.KINK, Status.DISCONTINUOUS, Status.NOT_CONVERGED)
        if is_rough and optimum.diagnosis.restart_point is None:
            optimum = self._diagnose_with_secants(objective, optimum)
        if optimum.status == Status.OK and optimum.inverse_hessian_factor.size:
            optimum = self._diagnose_with_jacobian(objective, optimum)
        calls = Calls(self.moments.cache.call_count)
        return replace(optimum, search=replace(optimum.search, calls=calls))

    def find_nonconcave_parameters(
        self, objective: Objective, point: Point, optimum: LocalOptimum, scales: Array
    ) -> list[int]:
        """Return every coordinate, unless the moments are linear, or fit well and are nearly so."""
        theta, factor = optimum.x, optimum.inverse_hessian_factor
        if point.value < MIN_OBJECTIVE_GAIN:  # no sum of squares is less than zero
            return []
        statistic, df = self.compute_j_statistic(optimum, factor)
        if special.chdtrc(df, statistic) > GOOD_FIT_PVALUE and factor.size:
            step, tolerance = LINEARITY_RADIUS * factor.sum(axis=1), MAX_LOCAL_NONLINEARITY
        else:
            step = self.compute_search_radius(point, optimum.scales) * make_probe_direction(
                len(theta)
            )
            tolerance = LINEAR_MOMENT_RTOL
        is_unique = self._measure_nonlinearity(theta, step) < tolerance
        return [] if is_unique else np.flatnonzero(objective.lower < objective.upper).tolist()

    def compute_search_radius(self, point: Point, scales: Array) -> Array:
        return scales * np.sqrt(self.moments.covariance_options.sample.nobs or NOMINAL_SAMPLE_SIZE)

    def _diagnose_with_jacobian(self, objective: Objective, optimum: LocalOptimum) -> LocalOptimum:
        """Test the rank condition, and the first-order condition with a more accurate G."""
        theta, factor = optimum.x, optimum.inverse_hessian_factor
        jacobian = self._differentiate_residuals(theta, factor, optimum.noise)
        U, singular_values, Vt = np.linalg.svd(jacobian, full_matrices=False)
        is_just_identified = len(self.moments.labels) == factor.shape[1]
        tolerance = MIN_OBJECTIVE_GAIN + NOISE_SAFETY_FACTOR * optimum.noise
        if is_just_identified and optimum.value < -tolerance:
            return replace(optimum, diagnosis=Diagnosis(Status.NO_ROOT, np.ones(len(theta))))
        if len(singular_values) < factor.shape[1] or singular_values[-1] < MIN_SINGULAR_VALUE:
            direction = select_leading_components(factor @ Vt[-1], optimum.scales)
            return replace(optimum, diagnosis=Diagnosis(Status.FLAT_DIRECTION, direction))
        reducible = self.weight_factor @ self.moments.evaluate_sum(theta) @ U  # that θ can move
        is_unconstrained = factor.shape[1] == len(theta) and not self.is_continuous
        if is_unconstrained and np.linalg.norm(reducible) > MIN_RESTART_STEP:
            trial = objective.evaluate_step(theta, -factor @ (reducible / singular_values @ Vt))
            if -trial.value > optimum.value:
                return replace(optimum, diagnosis=optimum.diagnosis._replace(restart_point=trial.x))
        return optimum

    def _diagnose_with_secants(self, objective: Objective, optimum: LocalOptimum) -> LocalOptimum:
        """Diagnose a rough Q over longer distances.

        A sum of many small kinks or jumps, as a simulation gives, is as good as smooth (Pakes and
        Pollard 1989). And a curve that has become a step as its coefficients grew is separation.
        """
        theta, factor = optimum.x, optimum.inverse_hessian_factor
        points = theta, objective.perturb_within_bounds(theta, -theta)
        sizes, sizes_at_zero = (abs(self.moments.evaluate_rows(p)).sum(axis=0) for p in points)
        if (sizes < PERFECT_FIT_RTOL * sizes_at_zero).any():
            direction = select_leading_components(theta, optimum.scales)
            return replace(optimum, diagnosis=Diagnosis(Status.SUPREMUM_AT_INFINITY, direction))

        def compute_secants(length: float) -> Array:
            # A central difference is as long as the cube root of the noise.
            return self._differentiate_residuals(theta, factor, length**3)

        try:
            for _ in range(SECANT_CALIBRATION_ROUNDS):
                factor = factor @ np.linalg.inv(np.linalg.qr(compute_secants(LONG_SECANT), "r"))
        except np.linalg.LinAlgError:
            return optimum
        jacobian = compute_secants(SHORT_SECANT)
        residuals = self.get_weight_factor(theta) @ self.moments.evaluate_sum(theta)
        agrees = np.linalg.norm(jacobian - compute_secants(LONG_SECANT), axis=0) < SECANT_RTOL
        if not (
            factor.size and agrees.all() and np.linalg.norm(residuals @ jacobian) < MAX_SECANT_STEP
        ):
            return optimum
        stop = Stop("converged", "the moments are rough, but secants lead to no better point")
        scales = np.where(factor.any(axis=1), np.linalg.norm(factor, axis=1), optimum.scales)
        return LocalOptimum(
            replace(optimum.search, stop=stop),
            Diagnosis(Status.OK, 0 * theta),
            factor,
            scales,
            SHORT_SECANT**3,
        )

    def _differentiate_residuals(self, theta: Array, directions: Array, noise: float) -> Array:
        """Return R G along each column of `directions`."""
        if (key := (theta.tobytes(), directions.tobytes(), noise)) not in self._jacobian_cache:
            G = self.moments.differentiate_along(theta, directions, noise)
            self._jacobian_cache[key] = self.get_weight_factor(theta) @ G
        return self._jacobian_cache[key]

    def _measure_nonlinearity(self, theta: Array, step: Array) -> float:
        """Return the residuals' second difference over θ ± `step`, relative to their first."""
        objective = Objective(self.evaluate_contributions, *self.moments.bounds)
        on_bound = (theta == objective.lower) | (theta == objective.upper)
        step = np.where(on_bound, objective.get_interior_direction(theta) * abs(step), step)
        forward, backward = (
            min(1, objective.compute_max_step(theta, sign * step) / 2) * sign * step
            for sign in (1, -1)
        )
        points = theta + backward, theta + (backward + forward) / 2, theta + forward
        a, b, c = (self.weight_factor @ self.moments.evaluate_sum(point) for point in points)
        return float(np.linalg.norm(a - 2 * b + c) / np.linalg.norm(c - a))
