"""Lesson 13: many samples' average log-likelihoods converge to a curve maximised at the truth."""

from typing import override

import numpy as np
from matplotlib.collections import LineCollection
from scipy.stats import gamma

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle, dot

TRUE_MEAN = 8.0  # the mean wait, in minutes
SAMPLE_SIZES = [3, 10, 30, 100, 300, 1000, 10_000]
SAMPLE_COUNT = 20
MEANS = np.geomspace(1, 24, 120)


def compute_average_loglik(m: Array | float, mean_wait: Array | float) -> Array | float:
    """ℓ/n of exponential waits. With the true mean for `mean_wait`, it is the limit Q(m)."""
    return -np.log(m) - mean_wait / m


def compute_preference_probability(alternative: float, n: Array | int) -> Array:
    """The probability that n waits give the rival a higher log-likelihood than the truth."""
    if alternative == TRUE_MEAN:
        return np.zeros(np.shape(n))
    # The mean wait at which they tie.
    threshold = np.log(alternative / TRUE_MEAN) / (1 / TRUE_MEAN - 1 / alternative)
    tail = gamma.sf if alternative > TRUE_MEAN else gamma.cdf
    return tail(threshold, n, scale=TRUE_MEAN / n)


class LimitCurve(Widget):
    """Watch the average log-likelihoods of 20 samples close on their limit."""

    controls = {
        "rival": Slider("rival mean m", 4, 20, 12.0, step=0.1),
        "n": Stops("waits n", SAMPLE_SIZES, 10),
    }
    panels = [("mean wait m, minutes", "ℓ / n"), ("waits n", "share of all samples")]
    widths = (1.3, 1)

    @override
    def backdrop(self, axes: Panels, n: int) -> None:
        curves, probability_ax = axes
        # The mean of n exponential waits has a gamma distribution, and ℓ depends on nothing else.
        quantiles = np.random.default_rng(3).uniform(size=SAMPLE_COUNT)
        self.estimates = gamma.ppf(quantiles, n, scale=TRUE_MEAN / n)
        lines = [
            np.column_stack([MEANS, compute_average_loglik(MEANS, mean)]) for mean in self.estimates
        ]
        curves.add_collection(LineCollection(lines, colors=BLUE, lw=0.7, label="one sample"))
        curves.plot(
            MEANS,
            compute_average_loglik(MEANS, TRUE_MEAN),
            color=BLACK,
            lw=2.5,
            label="the limit Q",
        )
        curves.axvline(TRUE_MEAN, color=GREY, ls=":", label="truth")
        curves.set(xlim=(0, 24), ylim=(-4.2, -1.9), title="Average log-likelihoods")
        for mean in self.estimates:
            dot(
                curves,
                mean,
                float(compute_average_loglik(mean, mean)),
                "D",
                color=ORANGE,
                ms=4,
                label="maximum",
            )
        probability_ax.set(
            xscale="log", xlim=(2, 15_000), ylim=(-0.02, 0.62), title="The rival beats the truth"
        )

    @override
    def draw(self, axes: Panels, rival: float, n: int) -> Readout:
        curves, probability_ax = axes
        height, sizes = (
            float(compute_average_loglik(rival, TRUE_MEAN)),
            np.geomspace(SAMPLE_SIZES[0], SAMPLE_SIZES[-1], 80),
        )
        curves.plot(rival, height, "o", color=RED, ms=8, mec="white", label="rival")
        Handle(curves, rival, height, lambda x, _: {"rival": x})
        probability_ax.plot(sizes, compute_preference_probability(rival, sizes), color=RED)
        probability_ax.plot(
            n, compute_preference_probability(rival, n), "o", color=RED, ms=8, mec="white"
        )

        divergence = compute_average_loglik(TRUE_MEAN, TRUE_MEAN) - height
        probability = compute_preference_probability(rival, n)
        note = f"{probability:.1%} of all samples of {n:,} waits prefer the rival to the truth."
        return {
            "Q at the truth minus Q at the rival": f"{divergence:.4f}",
            "the 20 estimates": f"{self.estimates.min():.1f} to {self.estimates.max():.1f}",
            "note": "The rival is the truth itself." if rival == TRUE_MEAN else note,
        }
