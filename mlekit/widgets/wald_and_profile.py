"""Lesson 03: Wald's parabola beside the log-likelihood itself, for exponential waiting times."""

from collections.abc import Callable
from typing import override

import numpy as np
from scipy import special

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.widgets.controls import Choice, Stops
from mlekit.widgets.frame import Panels, Readout, Widget

SAMPLE_SIZES = [3, 4, 5, 7, 10, 15, 25, 50, 100, 200]
MEAN = 8.0  # minutes: the estimate, whatever n is
CRITICAL_VALUE = special.ndtri(0.975)
LOGLIK_CUTOFF = CRITICAL_VALUE**2 / 2

# Each way to write the parameter, as a function of the mean m, and the limits of its axis.
SCALES: dict[str, tuple[Callable[..., Array], tuple[float, float]]] = {
    "mean m": (lambda m: m, (-3, 36)),
    "log m": (np.log, (0.6, 3.9)),
    "rate 1/m": (np.reciprocal, (-0.04, 0.38)),
}


def compute_loglik_drop(ratio: Array, n: int) -> Array:
    """How far ℓ lies below its maximum, where m is `ratio` times its estimate."""
    return n * (np.log(ratio) + 1 / ratio - 1)


def compute_profile_interval(n: int) -> Array:
    """The two ratios at which ℓ drops by LOGLIK_CUTOFF, by the branches of Lambert's W."""
    return -1 / special.lambertw(-np.exp(-1 - LOGLIK_CUTOFF / n), [-1, 0]).real


def compute_wald_interval(n: int, scale: str) -> Array:
    """The Wald interval on that scale, turned back into ratios of m to its estimate."""
    half_widths = CRITICAL_VALUE / np.sqrt(n) * np.array([-1, 1])
    if scale == "rate 1/m":
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(1 - half_widths, 0)
    return np.exp(half_widths) if scale == "log m" else 1 + half_widths


def compute_noncoverage(interval: Array, n: int) -> Array:
    """The exact probabilities that the interval lies wholly below the true m, and wholly above it.

    They follow from the gamma distribution of the total wait.
    """
    with np.errstate(divide="ignore"):
        low, high = n / np.maximum(interval, 0)
    return np.array([special.gammainc(n, high), special.gammaincc(n, low)])


class WaldAndProfile(Widget):
    """Estimate the mean wait for a bus from n waits, with two kinds of interval."""

    controls = {
        "n": Stops("waits n", SAMPLE_SIZES, 5),
        "scale": Choice("parameter", list(SCALES), "mean m"),
    }
    panels = [("mean m", "ℓ, less its maximum"), ("the whole interval is", "share of samples, %")]
    widths = (1.5, 1)

    @override
    def backdrop(self, axes: Panels, scale: str) -> None:
        curve, bars = axes
        curve.axhline(
            -LOGLIK_CUTOFF, color=GREY, lw=1, label=f"{LOGLIK_CUTOFF:.2f} below the maximum"
        )
        curve.set(ylim=(-4, 0.3), xlabel=scale, title="One sample")
        bars.axhline(2.5, color=BLACK, lw=1, ls=":", label="nominal 2.5%")
        bars.set_xticks([0, 1], ["too low", "too high"])
        bars.set(xlim=(-0.6, 1.6), ylim=(0, 20), title="How often each misses m")

    @override
    def draw(self, axes: Panels, n: int, scale: str) -> Readout:
        curve, bars = axes
        transform, limits = SCALES[scale]
        estimate, zoom = transform(MEAN), 1 if n < 25 else 2 if n < 100 else 5
        curve.set_xlim(*estimate + (np.array(limits) - estimate) / zoom)
        standard_error = (1 if scale == "log m" else estimate) / np.sqrt(n)
        wald, profile = compute_wald_interval(n, scale), compute_profile_interval(n)

        ratios, z = np.geomspace(0.1, 20, 600), np.linspace(-3, 3, 81)
        curve.plot(
            transform(MEAN * ratios),
            -compute_loglik_drop(ratios, n),
            color=BLUE,
            lw=2.5,
            label="profile",
        )
        curve.plot(
            estimate + standard_error * z, -(z**2) / 2, "--", color=ORANGE, lw=2.5, label="Wald"
        )
        for ends, bar_height, colour, dashes in [
            (transform(MEAN * profile), -3.5, BLUE, ()),
            (
                estimate + standard_error * np.array([-CRITICAL_VALUE, CRITICAL_VALUE]),
                -3.8,
                ORANGE,
                (1.8, 0.6),
            ),
        ]:
            curve.vlines(ends, bar_height, -LOGLIK_CUTOFF, color=colour, lw=0.8)
            curve.plot(
                ends,
                [bar_height, bar_height],
                color=colour,
                lw=5,
                dashes=dashes,
                solid_capstyle="butt",
            )

        readout = {}
        for name, interval, shift, colour, hatch in [
            ("Wald", wald, -0.18, ORANGE, "//"),
            ("profile", profile, 0.18, BLUE, ""),
        ]:
            probabilities = compute_noncoverage(interval, n)
            bars.bar(
                np.arange(2) + shift, 100 * probabilities, 0.34, fc=colour, ec="white", hatch=hatch
            )
            low, high = MEAN * interval
            ends_text = f"{low:z.1f} to {high:.1f}".replace("inf", "∞").replace("-", "−")
            readout[f"{name} interval for m"] = (
                f"{ends_text}, coverage {1 - probabilities.sum():.0%}"
            )
        zoom_note = f" The curve is magnified {zoom} times." * (zoom > 1)
        return readout | {"note": f"The {n} waits average {MEAN:g} minutes.{zoom_note}"}
