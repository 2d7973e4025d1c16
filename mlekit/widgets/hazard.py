"""Lesson 17: the costs and the discount factor set the replacement probability at each mileage."""

from typing import override

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, ORANGE
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.engines import COST_REGRESSOR, STATES, Fleet, compute_log_odds
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

MILES = 5.0 * STATES  # in thousands
STATES_PER_POINT = 10  # states to each point of the data
HANDLE_STATE = 60  # the state at which a handle sets the running cost
COST_RANGE = 1.0, 100.0
MILEAGE_LABEL = "thousands of miles on the engine"


class Hazard(Widget):
    """Choose the costs that explain when engines were replaced."""

    controls = {
        "RC": Slider("new engine, RC", 4, 14, 7.6, step=0.1),
        "cost": Slider("running cost c", *COST_RANGE, 10.0, step=0.02, log=True),
        "discount": Stops("discount δ", [0, 0.5, 0.9, 0.95, 0.99, 0.9999], 0),
    }
    panels = [(MILEAGE_LABEL, "log-odds of keeping"), (MILEAGE_LABEL, "replaced, % a month")]

    @override
    def prepare(self) -> None:
        self.fleet = Fleet.from_rust_data()

    @remember
    def solve_log_odds(self, RC: float, cost: float, discount: float) -> Array:
        theta = np.array([RC, cost])
        return compute_log_odds(self.fleet.solve(theta, discount), theta, discount)

    def find_cost(self, log_odds: float, RC: float, discount: float) -> float:
        """The running cost at which the log-odds in the state HELD are nearest to `log_odds`."""

        def compute_residual(log_cost: float) -> float:
            return self.solve_log_odds(RC, np.exp(log_cost), discount)[HANDLE_STATE] - log_odds

        low, high = np.log(COST_RANGE)
        if compute_residual(low) <= 0 or compute_residual(high) >= 0:
            return COST_RANGE[int(compute_residual(low) > 0)]
        return float(np.exp(brentq(compute_residual, low, high, xtol=0.005)))

    @override
    def backdrop(self, axes: Panels) -> None:
        log_odds_ax, hazard_ax = axes
        log_odds_ax.set(xlim=(-20, 450), ylim=(-6, 15), title="What he weighs")
        log_odds_ax.axhline(0, color=BLACK, lw=0.5)
        hazard_ax.set(xlim=(-20, 450), ylim=(-0.4, 12), title="What he does")
        months, replaced, miles = (
            counts.reshape(-1, STATES_PER_POINT).sum(axis=1)
            for counts in (self.fleet.months, self.fleet.replaced, MILES * self.fleet.months)
        )
        is_observed = months > 0
        percentages = 100 * replaced[is_observed] / months[is_observed]
        hazard_ax.plot(
            miles[is_observed] / months[is_observed],
            percentages,
            "D",
            color=BLACK,
            ms=5,
            label="data",
        )

    @override
    def draw(self, axes: Panels, RC: float, cost: float, discount: float) -> Readout:
        log_odds_ax, hazard_ax = axes
        log_odds, myopic = self.solve_log_odds(RC, cost, discount), RC - cost * COST_REGRESSOR
        log_odds_ax.plot(MILES, log_odds, color=BLUE, lw=2.5, label="model")
        log_odds_ax.plot(MILES, myopic, "--", color=ORANGE, label="myopic, same costs")
        hazard_ax.plot(MILES, 100 * expit(-log_odds), color=BLUE, lw=2.5)
        hazard_ax.plot(MILES, 100 * expit(-myopic), "--", color=ORANGE)
        Handle(log_odds_ax, 0, RC, lambda _, y: {"RC": y})
        Handle(
            log_odds_ax,
            MILES[HANDLE_STATE],
            log_odds[HANDLE_STATE],
            lambda _, y: {"cost": self.find_cost(y, RC, discount)},
        )
        return {
            "log-likelihood": f"{self.fleet.loglik(log_odds):.1f}",
            "replacements expected": f"{self.fleet.months @ expit(-log_odds):.0f}",
            "in the data": f"{self.fleet.replaced.sum():.0f}",
        }
