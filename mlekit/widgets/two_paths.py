"""Lesson 17: the nested fixed point and MPEC reach one maximum by different paths."""

from typing import Any, NamedTuple, override

import casadi
import numpy as np
from scipy.special import expit

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, RED
from mlekit.widgets.controls import Slider, Steps
from mlekit.widgets.engines import (
    BELLMAN_RESIDUAL_TOLERANCE,
    COST_REGRESSOR,
    STATES,
    Fleet,
    compute_log_odds,
)
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle, dot

DISCOUNT = 0.9999
LOWER_LIMITS, UPPER_LIMITS = np.array([2.0, -1.0]), np.array([16.0, 7.0])  # of RC and the cost
MAX_ITERATIONS = 20
GRID_SIZE = 36  # points along each axis of the contour plot
NEWTON_DECREMENT_TOLERANCE = 1e-3  # in standard errors: the step at which the outer search stops
STYLES: dict[str, dict[str, Any]] = {
    "nested": {"color": BLUE, "marker": "o", "ls": "-"},
    "MPEC": {"color": RED, "marker": "s", "ls": "--"},
}


class Path(NamedTuple):
    """For each iteration: RC and the cost, and the largest absolute Bellman residual."""

    thetas: Array
    residuals: Array


def solve_nested_fixed_point(fleet: Fleet, start: Array) -> list[Array]:
    """Each (θ, EV) of a search by Fisher scoring, which solves for EV at every θ that it tries."""
    theta, EV = start, fleet.solve(start, DISCOUNT)
    points = [np.r_[theta, EV]]
    while len(points) <= MAX_ITERATIONS:
        log_odds = compute_log_odds(EV, theta, DISCOUNT)
        P = expit(-log_odds)
        direct = -fleet.F @ np.column_stack([P, (1 - P) * COST_REGRESSOR])
        # ∂EV/∂θ, by the implicit function theorem.
        EV_jacobian = np.linalg.solve(fleet.compute_newton_matrix(P, DISCOUNT), direct)
        log_odds_jacobian = np.column_stack([np.ones(len(P)), -COST_REGRESSOR]) + DISCOUNT * (
            EV_jacobian - EV_jacobian[0]
        )
        gradient = (fleet.months * P - fleet.replaced) @ log_odds_jacobian
        step = np.linalg.solve(
            log_odds_jacobian.T * fleet.months * P * (1 - P) @ log_odds_jacobian, gradient
        )
        if gradient @ step < NEWTON_DECREMENT_TOLERANCE**2:
            break
        while True:
            trial = fleet.solve(theta + step, DISCOUNT, EV)
            if fleet.loglik(compute_log_odds(trial, theta + step, DISCOUNT)) >= fleet.loglik(
                log_odds
            ):
                break
            step /= 2
        theta, EV = theta + step, trial
        points.append(np.r_[theta, EV])
    return points


class Mpec(casadi.Callback):
    """Ipopt on θ and EV together. It calls `eval` with each iterate."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self.points: list[Array] = []
        self.construct("iterate", {})
        x = casadi.SX.sym("x", 2 + len(STATES))
        RC, cost, EV = x[0], x[1], x[2:]
        log_odds = RC - cost * casadi.DM(COST_REGRESSOR) + DISCOUNT * (EV - EV[0])
        extra = casadi.log1p(casadi.exp(log_odds))
        loglik = casadi.dot(fleet.months - fleet.replaced, log_odds) - casadi.dot(
            fleet.months, extra
        )
        bellman_residual = casadi.sparsify(casadi.DM(fleet.F)) @ extra - RC + DISCOUNT * EV[0] - EV
        settings: dict[str, Any] = {
            "ipopt": {
                "sb": "yes",
                "print_level": 0,
                "option_file_name": "",
                "max_iter": MAX_ITERATIONS,
            },
            "iteration_callback": self,
            **dict.fromkeys(["print_time", "show_eval_warnings"], False),
        }
        self.solver = casadi.nlpsol(
            "mpec", "ipopt", {"x": x, "f": -loglik, "g": bellman_residual}, settings
        )

    def compute_iterates(self, start: Array) -> list[Array]:
        """Each (θ, EV), from EV = 0."""
        self.points = []
        self.solver(x0=np.r_[start, np.zeros(len(STATES))], lbg=0, ubg=0)
        return self.points

    def get_n_in(self) -> int:
        return casadi.nlpsol_n_out()

    def get_sparsity_in(self, i: int) -> Any:
        return casadi.Sparsity.dense(2 + len(STATES)) if i == 0 else casadi.Sparsity(0, 0)

    def eval(self, arguments: Any) -> list[Any]:
        self.points.append(arguments[0].full().ravel())
        return [0]


class TwoPaths(Widget):
    """Follow the nested fixed point and MPEC from one start."""

    controls = {
        "iteration": Steps("iteration", MAX_ITERATIONS, value=2),
        "RC": Slider("start RC", 3, 10, 5.0, step=0.25),
        "cost": Slider("start c", 0, 6, 5.0, step=0.25),
    }
    panels = [("new engine, RC", "running cost c"), ("iteration", "Bellman residual")]
    widths = (1.2, 1)

    @override
    def prepare(self) -> None:
        self.fleet = fleet = Fleet.from_rust_data()
        self.mpec = Mpec(fleet)
        self.maximizer = solve_nested_fixed_point(fleet, np.array([10.0, 2.0]))[-1][:2]
        self.grid = np.linspace(LOWER_LIMITS, UPPER_LIMITS, GRID_SIZE).T
        self.logliks, EV = np.zeros((GRID_SIZE, GRID_SIZE)), None
        for i, j in np.ndindex(self.logliks.shape):
            theta = self.grid[[0, 1], [j, i]]
            EV = fleet.solve(theta, DISCOUNT, EV)
            self.logliks[i, j] = fleet.loglik(compute_log_odds(EV, theta, DISCOUNT))

    @remember
    def compute_paths(self, RC: float, cost: float) -> dict[str, Path]:
        start, paths_by_method = np.array([RC, cost]), {}
        for name, points in zip(
            STYLES, [solve_nested_fixed_point(self.fleet, start), self.mpec.compute_iterates(start)]
        ):
            residuals = [
                abs(self.fleet.compute_bellman_residual(x[2:], x[:2], DISCOUNT)).max()
                for x in points
            ]
            paths_by_method[name] = Path(
                np.array(points)[:, :2], np.maximum(residuals, BELLMAN_RESIDUAL_TOLERANCE)
            )
        return paths_by_method

    @override
    def last_step(self, RC: float, cost: float) -> int:
        return max(len(path.residuals) for path in self.compute_paths(RC, cost).values()) - 1

    @override
    def backdrop(self, axes: Panels) -> None:
        plane, residual_ax = axes
        levels = self.logliks.max() - np.array([1000, 300, 100, 30, 10, 3])
        plane.contour(*self.grid, self.logliks, levels, colors=GREY, linewidths=0.7, linestyles="-")
        plane.plot(*self.maximizer, "*", color=BLACK, ms=14, label="maximum")
        plane.set(
            xlim=(LOWER_LIMITS[0], UPPER_LIMITS[0]),
            ylim=(LOWER_LIMITS[1], UPPER_LIMITS[1]),
            title="The parameters",
        )
        residual_ax.set(
            xlim=(-0.5, MAX_ITERATIONS + 0.5),
            ylim=(BELLMAN_RESIDUAL_TOLERANCE / 10, 1e2),
            yscale="log",
        )
        residual_ax.set(
            xticks=range(0, MAX_ITERATIONS + 1, 5),
            yticks=[1e-10, 1e-5, 1],
            title="The Bellman equation",
        )

    @override
    def draw(self, axes: Panels, iteration: int, RC: float, cost: float) -> Readout:
        plane, residual_ax = axes
        readout = {}
        for name, path in self.compute_paths(RC, cost).items():
            thetas, residuals, style = (
                path.thetas[: iteration + 1],
                path.residuals[: iteration + 1],
                STYLES[name],
            )
            plane.plot(*thetas.T, ms=3, label=name, **style)
            dot(plane, thetas[-1, 0], thetas[-1, 1], style["marker"], color=style["color"], ms=7)
            residual_ax.plot(residuals, ms=4, **style)
            readout[name] = f"RC {thetas[-1, 0]:z.2f}, c {thetas[-1, 1]:z.2f}"
        Handle(plane, RC, cost, lambda x, y: {"RC": x, "cost": y})
        return readout
