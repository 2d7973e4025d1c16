"""Lesson 21: the value of a replacement policy, and the pseudo-likelihood that is built on it."""

from typing import override

import numpy as np
from matplotlib.axes import Axes
from scipy.special import entr, expit, logit, softmax

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.estimators import built_in
from mlekit.widgets.controls import Slider, Steps
from mlekit.widgets.engines import COST_REGRESSOR, Fleet, compute_log_odds
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.hazard import MILEAGE_LABEL, MILES
from mlekit.widgets.marks import Handle, dot

DISCOUNT = 0.9999
MAX_ITERATIONS = 8
RUST_ESTIMATES = np.array([10.075, 2.293])  # RC and the cost: Rust (1987), Table IX, group 4
HAZARD_LABELS = MILEAGE_LABEL, "replaced, % a month"
KERNEL_CENTER, KERNEL_BASE, KERNEL_HEIGHT = 150.0, 12.0, 3.0  # of the drawn kernel, in data units
HANDLE_STATE = 60
MAX_SHIFT = 2.0  # of the log-odds


def evaluate_policy(P: Array, F: Array) -> Array:
    """Return the value of replacing with probabilities `P`, as coefficients of (RC, cost, 1)."""
    transition_matrix = (1 - P)[:, None] * F + P[:, None] * F[0]
    flows = np.column_stack([-P, -(1 - P) * COST_REGRESSOR, entr(P) + entr(1 - P)])
    return np.linalg.solve(np.eye(len(P)) - DISCOUNT * transition_matrix, flows)


def build_index(P: Array, F: Array) -> Array:
    """Return the log-odds of keeping if `P` is followed later, as coefficients of (RC, cost, 1)."""
    current = np.column_stack([np.ones(len(P)), -COST_REGRESSOR, np.zeros(len(P))])
    return current + DISCOUNT * (F - F[0]) @ evaluate_policy(P, F)


def estimate_kernel_hazard(fleet: Fleet, bandwidth: float) -> Array:
    """Return the Gaussian kernel estimate of the hazard; `bandwidth` is in thousands of miles."""
    is_observed = fleet.months > 0
    months, distances = fleet.months[is_observed], MILES[:, None] - MILES[is_observed]
    weights = softmax(np.log(months) - (distances / bandwidth) ** 2 / 2, axis=1)
    return weights @ (fleet.replaced[is_observed] / months)


def maximize_pseudo_likelihood(fleet: Fleet, index: Array) -> Array:
    """Return the RC and the cost that fit best, given the `index` of `build_index`."""
    rows, is_kept = np.tile(index, (2, 1)), np.repeat([1, 0], len(index))
    counts = np.r_[fleet.months - fleet.replaced, fleet.replaced]
    fit = built_in.logit(
        is_kept, rows[:, :2], offset=rows[:, 2], counts=counts, intercept=False, cov="hessian"
    )
    return fit.params.to_numpy()


def draw_optimal_hazard(ax: Axes, fleet: Fleet, label: str) -> None:
    """Draw the hazard that solves the Bellman equation at RUST_ESTIMATES."""
    EV = fleet.solve(RUST_ESTIMATES, DISCOUNT)
    P = expit(-compute_log_odds(EV, RUST_ESTIMATES, DISCOUNT))
    ax.plot(MILES, 100 * P, color=GREY, lw=6, alpha=0.5, label=label)


class PseudoLikelihood(Widget):
    """Smooth the first step, then iterate the pseudo-likelihood."""

    controls = {
        "bandwidth": Slider("bandwidth", 2, 250, 10.0, step=0.02, log=True),
        "iteration": Steps("iteration", MAX_ITERATIONS),
    }
    panels = [HAZARD_LABELS, ("new engine, RC", "running cost c")]
    widths = (1.3, 1)

    @override
    def prepare(self) -> None:
        self.fleet = Fleet.from_rust_data()

    @remember
    def compute_iterates(self, bandwidth: float) -> tuple[Array, Array]:
        """Return the fitted hazard and the estimates of each iteration."""
        P, hazards, estimates = estimate_kernel_hazard(self.fleet, bandwidth), [], []
        for _ in range(MAX_ITERATIONS + 1):
            index = build_index(P, self.fleet.F)
            estimates.append(maximize_pseudo_likelihood(self.fleet, index))
            P = expit(-index @ np.r_[estimates[-1], 1])
            hazards.append(P)
        return np.array(hazards), np.array(estimates)

    @override
    def backdrop(self, axes: Panels) -> None:
        hazard_ax, estimate_ax = axes
        hazard_ax.set(xlim=(-10, 450), ylim=(-0.4, 16), title="The hazard")
        draw_optimal_hazard(hazard_ax, self.fleet, "lesson 17's hazard")
        estimate_ax.set(xlim=(7.5, 11), ylim=(0, 3), title="The estimates")
        estimate_ax.plot(*RUST_ESTIMATES, "*", color=BLACK, ms=16, label="lesson 17's estimate")

    @override
    def draw(self, axes: Panels, bandwidth: float, iteration: int) -> Readout:
        hazard_ax, estimate_ax = axes
        hazards, estimates = self.compute_iterates(bandwidth)
        first_step = estimate_kernel_hazard(self.fleet, bandwidth)
        hazard_ax.plot(MILES, 100 * first_step, "--", color=ORANGE, label="first step")
        hazard_ax.plot(MILES, 100 * hazards[iteration], color=BLUE, lw=1.5, label="second step")
        grid = np.linspace(0, 450, 451)
        kernel = np.exp(-(((grid - KERNEL_CENTER) / bandwidth) ** 2) / 2)
        hazard_ax.plot(grid, KERNEL_BASE + KERNEL_HEIGHT * kernel, ":", color=BLACK, label="kernel")
        Handle(
            hazard_ax,
            KERNEL_CENTER + bandwidth,
            KERNEL_BASE + KERNEL_HEIGHT * np.exp(-0.5),
            lambda x, _: {"bandwidth": x - KERNEL_CENTER},
        )
        RC, cost = estimates[iteration]
        estimate_ax.plot(*estimates[: iteration + 1].T, ".-", color=BLUE)
        dot(estimate_ax, RC, cost, color=BLUE, ms=8)
        return {
            "bandwidth": f"{1000 * bandwidth:,.0f} miles",
            "RC": f"{RC:z.3f}",
            "c": f"{cost:z.3f}",
        }


class PolicyValue(Widget):
    """Put an error into the policy, and see how much of it reaches the best response."""

    controls = {"shift": Slider("error in guess", -MAX_SHIFT, MAX_SHIFT, 1.0, step=0.05)}
    panels = [HAZARD_LABELS, ("error in the log-odds of replacing", "utility lost a month")]

    @override
    def prepare(self) -> None:
        self.fleet = Fleet.from_rust_data()
        EV = self.fleet.solve(RUST_ESTIMATES, DISCOUNT)
        self.log_odds = compute_log_odds(EV, RUST_ESTIMATES, DISCOUNT)

    def compute_loss(self, shift: float) -> float:
        """Return the value that a new bus loses under the shifted policy, as a monthly flow."""
        optimal, shifted = (
            evaluate_policy(expit(error - self.log_odds), self.fleet.F)[0] for error in (0, shift)
        )
        return (1 - DISCOUNT) * float((optimal - shifted) @ np.r_[RUST_ESTIMATES, 1])

    @override
    def backdrop(self, axes: Panels) -> None:
        hazard_ax, loss_ax = axes
        hazard_ax.set(xlim=(-10, 450), ylim=(-0.4, 24), title="The policies")
        draw_optimal_hazard(hazard_ax, self.fleet, "optimal")
        shifts = np.linspace(-MAX_SHIFT, MAX_SHIFT, 41)
        loss_ax.plot(shifts, [self.compute_loss(shift) for shift in shifts], color=BLACK)
        loss_ax.set(title="The loss")

    @override
    def draw(self, axes: Panels, shift: float) -> Readout:
        hazard_ax, loss_ax = axes
        guess = expit(shift - self.log_odds)
        response = build_index(guess, self.fleet.F) @ np.r_[RUST_ESTIMATES, 1]
        hazard_ax.plot(MILES, 100 * guess, "--", color=ORANGE, label="guess")
        hazard_ax.plot(MILES, 100 * expit(-response), color=BLUE, lw=1.5, label="best response")
        Handle(
            hazard_ax,
            MILES[HANDLE_STATE],
            100 * guess[HANDLE_STATE],
            lambda _, y: {"shift": logit(max(y / 100, 0)) + self.log_odds[HANDLE_STATE]},
        )
        loss = self.compute_loss(shift)
        loss_ax.plot(shift, loss, "o", color=ORANGE)
        Handle(loss_ax, shift, loss, lambda x, _: {"shift": x})
        return {
            "error in the guess": f"{abs(shift):.2f}",
            "largest error in the best response": f"{abs(response - self.log_odds).max():.3f}",
        }
