"""Lesson 02: Newton's method on the normal model, one local quadratic at a time."""

from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np
from matplotlib.axes import Axes

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Choice, Slider, Steps, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle, dot

LOWER_LIMITS, UPPER_LIMITS = np.array([-0.5, -2.5]), np.array([6.5, 2.5])  # of β₁ and log σ
MAX_ITERATIONS, NEWTON_DECREMENT_TOLERANCE = 30, 1e-3
DIVERGENCE_THRESHOLD = 12  # on the absolute value of either parameter


@dataclass(frozen=True)
class Sample:
    """y = β₁x + noise, by way of its sums of squares. The parameters are β₁ and s = log σ."""

    n: int
    xx: float
    slope: float  # by least squares
    rss: float

    def loglik(self, beta: Array | float, s: Array | float) -> Array | float:
        squares = self.rss + self.xx * (beta - self.slope) ** 2
        return -self.n * (np.log(2 * np.pi) / 2 + s) - squares / 2 * np.exp(-2 * s)

    def compute_loglik_change(self, theta: Array, step: Array) -> Array:
        """ℓ(θ + step) − ℓ(θ), written so that rounding does not dominate for a tiny `step`."""
        (beta, s), (d_beta, d_s) = theta, step.T
        squares = self.rss + self.xx * (beta - self.slope) ** 2
        squares_change = self.xx * d_beta * (2 * (beta - self.slope) + d_beta)
        with np.errstate(over="ignore"):
            change = squares_change + (squares + squares_change) * np.expm1(-2 * d_s)
            return -self.n * d_s - change / 2 * np.exp(-2 * s)

    def compute_derivatives(self, beta: float, s: float) -> tuple[Array, Array]:
        precision, slope_gap = np.exp(-2 * s), self.slope - beta
        slope_score, squares = (
            self.xx * slope_gap * precision,
            (self.rss + self.xx * slope_gap**2) * precision,
        )
        hessian = [[-self.xx * precision, -2 * slope_score], [-2 * slope_score, -2 * squares]]
        return np.array([slope_score, squares - self.n]), np.array(hessian)


class Iteration(NamedTuple):
    theta: Array
    gradient: Array
    model_hessian: Array  # of the quadratic model, after any safeguard
    is_concave: bool
    step: Array
    step_length: float  # the fraction of `step` that is taken

    @property
    def decrement(self) -> float:
        return np.sqrt(abs(self.gradient @ self.step))

    @property
    def next_theta(self) -> Array:
        return self.theta + self.step_length * self.step

    @property
    def has_diverged(self) -> bool:
        return bool(abs(self.next_theta).max() >= DIVERGENCE_THRESHOLD)


class NewtonSteps(Widget):
    """Watch Newton's method climb the log-likelihood."""

    controls = {
        "iteration": Steps("iteration", MAX_ITERATIONS, milliseconds=900),
        "method": Choice("method", ["safeguarded", "textbook"], "safeguarded"),
        "start_slope": Slider("start β₁", 0, 6, 1.0, step=0.1),
        "start_s": Slider("start log σ", -2, 2, 1.0, step=0.1),
        "n": Stops("size n", [10, 50, 500, 5000], 500),
        "beta": Slider("true β₁", 1, 5, 3.0, step=0.1),
        "sigma": Slider("true σ", 0.2, 3, 0.5, step=0.1),
    }
    collapsed_controls = ("n", "beta", "sigma")
    panels = [("slope β₁", "log σ"), ("fraction of the Newton step", "change in ℓ")]
    widths = (1.3, 1)

    @remember
    def simulate_sample(self, n: int, beta: float, sigma: float) -> Sample:
        x, noise = np.random.default_rng(0).normal(size=(2, n))
        y = beta * x + sigma * noise
        slope = x @ y / (x @ x)
        return Sample(n, x @ x, slope, np.sum((y - slope * x) ** 2))

    @remember
    def run_newton(
        self, sample: Sample, start: tuple[float, float], method: str
    ) -> list[Iteration]:
        """The iterations until convergence or, for the textbook method, until divergence."""
        theta, path = np.array(start, dtype=float), list[Iteration]()
        while len(path) <= MAX_ITERATIONS:
            gradient, hessian = sample.compute_derivatives(*theta)
            values, vectors = np.linalg.eigh(hessian)
            if is_safeguarded := method == "safeguarded":
                hessian = -(vectors * abs(values)) @ vectors.T
            step, step_length = -np.linalg.solve(hessian, gradient), 1.0
            while is_safeguarded and sample.compute_loglik_change(theta, step_length * step) < 0:
                step_length /= 2
            path.append(Iteration(theta, gradient, hessian, values.max() < 0, step, step_length))
            if path[-1].decrement < NEWTON_DECREMENT_TOLERANCE or path[-1].has_diverged:
                break
            theta = path[-1].next_theta
        return path

    @override
    def last_step(
        self, start_slope: float, start_s: float, n: int, beta: float, sigma: float, method: str
    ) -> int:
        path = self.run_newton(self.simulate_sample(n, beta, sigma), (start_slope, start_s), method)
        # The diverging step is shown too.
        return min(len(path) - 1 + path[-1].has_diverged, MAX_ITERATIONS)

    @override
    def backdrop(self, axes: Panels, n: int, beta: float, sigma: float) -> None:
        surface, section = axes
        sample = self.simulate_sample(n, beta, sigma)
        maximizer = sample.slope, np.log(sample.rss / n) / 2
        grid = np.meshgrid(*np.linspace(LOWER_LIMITS, UPPER_LIMITS, 110).T)
        drop = (sample.loglik(*maximizer) - sample.loglik(*grid)) / n
        levels = [0.05, 0.2, 0.5, 1, 1.5, 2, 3, 10, 100]
        surface.contour(*grid, drop, levels, colors=BLUE, linewidths=0.9)
        surface.plot(*maximizer, "*", color=BLACK, ms=11, label="maximum")
        surface.set(
            xlim=(LOWER_LIMITS[0], UPPER_LIMITS[0]),
            ylim=(LOWER_LIMITS[1], UPPER_LIMITS[1]),
            title="Contours of ℓ",
        )
        section.axhline(0, color=GREY, lw=0.8)
        section.set(xlim=(-0.3, 2.1), ylim=(-2.2, 2.6), title="ℓ along the step", yticks=[0])
        section.set_xticks([0, 0.5, 1, 2], ["0", "½", "full step", "2"])

    @override
    def draw(
        self,
        axes: Panels,
        iteration: int,
        start_slope: float,
        start_s: float,
        n: int,
        beta: float,
        sigma: float,
        method: str,
    ) -> Readout:
        surface, section = axes
        sample = self.simulate_sample(n, beta, sigma)
        path = self.run_newton(sample, (start_slope, start_s), method)[: iteration + 1]
        current, shows_divergence = path[-1], iteration == len(path)
        points = [previous.theta for previous in path] + [current.next_theta] * shows_divergence
        Handle(surface, start_slope, start_s, lambda x, y: {"start_slope": x, "start_s": y})

        # The quadratic's contour through the current point: an ellipse or a hyperbola.
        offsets = (
            np.stack(np.meshgrid(*np.linspace(LOWER_LIMITS, UPPER_LIMITS, 70).T), axis=-1)
            - current.theta
        )
        quadratic = (
            offsets @ current.gradient + np.sum(offsets @ current.model_hessian * offsets, -1) / 2
        )
        if quadratic.min() < 0 < quadratic.max():
            grid = (offsets + current.theta).transpose(2, 0, 1)
            surface.contour(*grid, quadratic, [0], colors=ORANGE, linewidths=2)
        surface.plot(*np.transpose([current.theta, current.theta + current.step]), ":", color=RED)
        surface.plot(*np.transpose(points), "o-", color=RED, ms=5, label="path")
        surface.plot([], [], "D", color=RED, mfc="white", label="next point")

        t, predicted_change = np.linspace(-0.3, 2.1, 97), current.gradient @ current.step / 2
        step_lengths = np.append(t, current.step_length)
        scale = max(abs(predicted_change), 1e-300)
        relative_change = (
            sample.compute_loglik_change(current.theta, np.outer(step_lengths, current.step)).clip(
                -9 * scale, 9 * scale
            )
            / scale
        )
        parabola = np.sign(predicted_change) * (2 * t - t**2)
        section.plot(t, parabola, color=ORANGE, lw=4, label="local quadratic")
        section.plot(t, relative_change[:-1], color=BLUE, label="log-likelihood ℓ")
        section.plot(0, 0, "o", color=RED, ms=5)
        dot(section, current.step_length, relative_change[-1], "D", color=RED, mfc="white")
        self._draw_changes(section, sample, current)
        slope, s = current.next_theta
        dot(surface, slope, s, "D", color=RED, mfc="white")
        if shows_divergence:
            coordinates = {
                name: f"{v:z,.1f}" for name, v in zip(["β₁", "log σ"], current.next_theta)
            }
            return coordinates | {
                "note": "The step ended far outside the plot: the method has diverged."
            }
        return {
            "ℓ": f"{sample.loglik(*current.theta):.6g}",
            "decrement": f"{current.decrement:.2g}",
            "Hessian": "negative definite" if current.is_concave else "indefinite",
            "note": _describe_iteration(current, method, iteration),
        }

    def _draw_changes(self, ax: Axes, sample: Sample, current: Iteration) -> None:
        """Print the predicted and the actual change in ℓ, since the y axis has no fixed unit."""
        predicted = current.gradient @ current.step / 2
        actual = sample.compute_loglik_change(current.theta, current.step)
        text = f"predicted at the full step: {predicted:+.4g}\nactual: {actual:+.4g}"
        ax.text(0.98, 0.98, text.replace("-", "−"), ha="right", va="top", transform=ax.transAxes)


def _describe_iteration(current: Iteration, method: str, iteration: int) -> str:
    if ((current.theta < LOWER_LIMITS) | (current.theta > UPPER_LIMITS)).any():
        return "The path has left the plot."
    if current.is_concave and current.decrement < NEWTON_DECREMENT_TOLERANCE:
        return "Converged: the quadratic and ℓ agree."
    if current.decrement < NEWTON_DECREMENT_TOLERANCE:
        return "The gradient is zero, but this is not a maximum."
    if iteration == MAX_ITERATIONS:
        return "It has not converged within the iteration limit."
    if method == "textbook":
        target = "the quadratic's maximum" if current.is_concave else "the quadratic's saddle"
        return f"The next step jumps to {target}{', far outside the plot' * current.has_diverged}."
    flipped = "" if current.is_concave else "A positive eigenvalue is negated. "
    if current.step_length < 1:
        divisor = round(1 / current.step_length)
        return f"{flipped}The full step would lower ℓ, so 1/{divisor} of it is taken."
    return f"{flipped}The full step raises ℓ."
