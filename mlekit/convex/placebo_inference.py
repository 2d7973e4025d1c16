"""The placebo standard error of an average effect (Arkhangelsky et al. 2021, algorithm 4).

A placebo assignment gives the role and the start of each treated unit to a distinct donor, and
refits from the remaining donors. The standard error is the standard deviation of the effects of
those assignments.
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlekit.arrays import Array
from mlekit.convex.matching import MatchingOptions
from mlekit.convex.study import Study
from mlekit.display.annotated_frame import attach_notes
from mlekit.display.table import format_number
from mlekit.parallel import parallel_map

type Assignment = tuple[int, ...]  # for each treated unit, the column of the donor in its role

MAX_PLACEBO_ASSIGNMENTS = 200


def compute_placebo_gaps(
    studies: Sequence[Study], options: MatchingOptions, assignment: Assignment
) -> list[Array]:
    """Return the gap of each of `studies`, with the donors in `assignment` as its treated units."""
    donors = np.setdiff1d(np.arange(1, studies[0].donor_count + 1), assignment)
    groups = np.split(np.array(assignment), np.cumsum([study.treated_count for study in studies]))
    return [
        options.compute_refitted_gap(study, units, donors) for study, units in zip(studies, groups)
    ]


def compute_average_effect(studies: Sequence[Study], gaps: Sequence[Array]) -> float:
    """Return the mean of `gaps` over all treated units and their treated periods."""
    counts, post_gaps = [], []
    for study, gap in zip(studies, gaps):
        post_gaps += gap[study.pre_period_count :].tolist()
        counts += [study.treated_count] * (len(gap) - study.pre_period_count)
    return float(np.average(post_gaps, weights=counts))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PlaceboInference:
    """An average effect on the treated units of `studies`, which share their donors."""

    effect: float
    studies: Sequence[Study]
    options: MatchingOptions
    _refit_cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def params(self) -> pd.Series:
        """The effect as a Series, for `compare`."""
        return pd.Series({"effect": self.effect}, name="estimate")

    @property
    def std_errors(self) -> pd.Series:
        """The placebo standard error of the effect."""
        return pd.Series({"effect": self._compute_std_error(workers=1)}, name="std_error")

    @property
    def nobs(self) -> int:
        """The number of units, treated and donors, times the number of periods."""
        study = self.studies[0]
        return len(study.outcomes) * (study.donor_count + self._treated_count)

    @property
    def dof(self) -> int:
        """The degrees of freedom of the interval: the number of donors minus one."""
        return self.studies[0].donor_count - 1

    def conf_int(self, level: float = 0.95, *, workers: int = 1) -> pd.DataFrame:
        """Return the interval effect ± t × placebo standard error.

        It assumes that the estimation error has the same variance for the treated units as for
        donors in their role. After an interrupt, another call resumes with the remaining placebos.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        workers : int, default 1
            The number of processes that fit the placebos.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, with a note that names the method and its assumption.

        Examples
        --------
        >>> import mlekit as mk
        >>> fit = mk.synthetic_control(mk.datasets.load("prop99"), unit="state", time="year",
        ...                            outcome="cigsale", treated={"California": 1989},
        ...                            method="sdid")
        >>> fit.conf_int().loc["effect"].round().tolist()
        [-35.0, 3.0]
        """
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"level={level!r} is not between 0 and 1. Pass 0.95 for 95%.")
        std_error = self._compute_std_error(workers)
        half_width = std_error * special.stdtrit(self.dof, (1 + float(level)) / 2)
        ends = {"lower": self.effect - half_width, "upper": self.effect + half_width}
        note = (
            f"Placebo method: the effect ± t({self.dof}) × {format_number(std_error, 2)}, the "
            "standard deviation of the effects of donors fitted as if treated. It assumes "
            "homoskedasticity across units: the treated units' outcomes are as predictable as "
            "the donors'."
        )
        return attach_notes(pd.DataFrame(ends, ["effect"]), [note])

    @property
    def _treated_count(self) -> int:
        return sum(study.treated_count for study in self.studies)

    def _format_std_error(self) -> dict[str, str]:
        """Return the summary's field for the standard error, if it is quick to compute."""
        if not (self.options.is_sdid and self.studies[0].donor_count > self._treated_count):
            return {}
        return {"Placebo standard error": format_number(self._compute_std_error(workers=1), 2)}

    def _compute_std_error(self, workers: int) -> float:
        self._require_spare_donors("A placebo standard error")
        donors = np.arange(1, self.studies[0].donor_count + 1)
        rng, size = np.random.default_rng(self.options.seed), self._treated_count
        if size == 1:
            draws = rng.permutation(donors)[:MAX_PLACEBO_ASSIGNMENTS, None].tolist()
        else:
            draws = [
                rng.choice(donors, size, replace=False).tolist()
                for _ in range(MAX_PLACEBO_ASSIGNMENTS)
            ]
        placebos = self._iterate_placebo_gaps([tuple(draw) for draw in draws], workers)
        return float(np.std([compute_average_effect(self.studies, gaps) for gaps in placebos]))

    def _require_spare_donors(self, purpose: str) -> None:
        if (donor_count := self.studies[0].donor_count) <= self._treated_count:
            raise ValueError(
                f"{purpose} needs more donors than treated units, but donors has {donor_count} "
                f"and treated has {self._treated_count}. Add units to donors."
            )

    def _iterate_placebo_gaps(self, assignments: list[Any], workers: int) -> Generator[Any]:
        task = partial(compute_placebo_gaps, self.studies, self.options)
        return self._iterate_refits(task, assignments, "Placebos", workers)

    def _iterate_refits(
        self, task: Callable[[Any], Any], keys: list[Any], label: str, workers: int
    ) -> Generator[Any]:
        """Yield `task(key)` for each of `keys`. Results are cached, so none is computed twice."""
        cache = self._refit_cache
        pending = [key for key in dict.fromkeys(keys) if key not in cache]
        with closing(parallel_map(task, pending, label, len(pending), workers)) as results:
            for key in keys:
                if key not in cache:
                    cache[key] = next(results)
                yield cache[key]
            next(results, None)  # completes the pool, and validates `workers` if nothing is pending
