"""Lesson 14: a crowd of travellers, each of whom takes the option with the highest utility."""

from typing import override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, RED
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

TRAVELLER_COUNT, PLOTTED_TRAVELLER_COUNT = 40_000, 500
AXIS_RADIUS = 8  # of the axes, in units of utility
OPTIONS = [("car", GREY, "s"), ("red bus", RED, "o"), ("blue bus", BLUE, "^")]


def simulate_nested_errors(lam: float, size: int) -> Array:
    """Standard Gumbel errors of the car and two buses. The buses' have correlation 1 − λ².

    Each bus has λ times an error of its own, and both share λ log S, where S is positive stable
    with index λ (Cardell 1997). S is drawn by the formula of Kanter (1975).
    """
    rng = np.random.default_rng(0)
    errors = rng.gumbel(size=(size, 3))
    angle, wait = rng.uniform(0, np.pi, size), rng.exponential(size=size)
    shared = lam * np.log(np.sin(lam * angle)) - np.log(np.sin(angle))
    shared += np.log((np.sin((1 - lam) * angle) / wait) ** (1 - lam))
    errors[:, 1:] = lam * errors[:, 1:] + shared[:, None]
    return errors


class RedBus(Widget):
    """Let a crowd choose among a car, a red bus and a blue bus."""

    controls = {
        "red": Slider("red bus's v", -4, 4, 0.0, step=0.1),
        "blue": Slider("blue bus's v", -4, 4, 0.0, step=0.1),
        "correlation": Slider("correlation", 0, 1, 0.0, step=0.05),
    }
    panels = [("red bus's utility − car's", "blue bus's utility − car's"), ("", "share, %")]
    widths = (1.3, 1)
    height = 370

    @remember
    def simulate_errors(self, correlation: float) -> Array:
        lam = np.sqrt(max(1 - correlation, 1e-12))  # at 0 the buses would tie
        errors = simulate_nested_errors(lam, TRAVELLER_COUNT // 2)
        return np.vstack([errors, errors[:, [0, 2, 1]]])  # so that chance favours neither bus

    @override
    def backdrop(self, axes: Panels) -> None:
        utility_ax, shares = axes
        utility_ax.plot(
            [-AXIS_RADIUS, 0, 0, 0, AXIS_RADIUS],
            [0, 0, -AXIS_RADIUS, 0, AXIS_RADIUS],
            color=BLACK,
            lw=1,
        )
        utility_ax.set(
            xlim=(-AXIS_RADIUS, AXIS_RADIUS),
            ylim=(-AXIS_RADIUS, AXIS_RADIUS),
            title="The travellers",
        )
        shares.set(xlim=(-0.6, 2.6), ylim=(0, 100), title="Their choices")
        shares.set_xticks(range(3), [name for name, _, _ in OPTIONS])

    @override
    def draw(self, axes: Panels, red: float, blue: float, correlation: float) -> Readout:
        utility_ax, shares = axes
        utility = np.array([0, red, blue]) + self.simulate_errors(correlation)
        choices = utility.argmax(axis=1)
        percent = 100 * np.bincount(choices, minlength=3) / TRAVELLER_COUNT
        points = utility[:PLOTTED_TRAVELLER_COUNT, 1:] - utility[:PLOTTED_TRAVELLER_COUNT, :1]
        in_view = (abs(points) <= AXIS_RADIUS).all(axis=1)
        for j, (name, colour, marker) in enumerate(OPTIONS):
            option_points = points[in_view & (choices[:PLOTTED_TRAVELLER_COUNT] == j)]
            utility_ax.plot(
                *option_points.T, marker, color=colour, ms=4, mew=0, alpha=0.6, label=name
            )
            shares.bar(j, percent[j], color=colour)
        Handle(utility_ax, red, blue, lambda x, y: {"red": x, "blue": y})
        return {name: f"{share:.0f}%" for (name, _, _), share in zip(OPTIONS, percent)}
