"""Closed forms for the tests that evaluate a density many thousands of times.

On a small sample, the argument checks of `scipy.stats` take ten times as long as the formula.
"""

import numpy as np


def compute_normal_logpdf(y, mean=0.0, sd=1.0):
    """Equal to `scipy.stats.norm.logpdf`: NaN unless `sd` is positive."""
    sd = np.where(sd > 0, sd, np.nan)
    return -(((y - mean) / sd) ** 2) / 2 - np.log(sd) - np.log(2 * np.pi) / 2
