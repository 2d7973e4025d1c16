"""The result of `synthetic_control` for one treated unit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.convex.importance_floor import ZeroImportanceFit, find_zero_importance_fit
from mlekit.convex.matching import Match, MatchingOptions
from mlekit.convex.placebo_inference import PlaceboInference
from mlekit.convex.placebos import LeaveOneOut, Placebos, compute_gap_statistics
from mlekit.convex.result import build_weights_table, sort_nonzero_weights
from mlekit.convex.study import Study, backdate_study
from mlekit.data.periods import format_period
from mlekit.display import convex_plots, synthetic_plots
from mlekit.display.table import Summary, SummaryMixin, Table, format_number
from mlekit.errors import format_list
from mlekit.interrupts import collect_until_interrupt
from mlekit.optimize.search import Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Above this importance for one predictor, a balance table that lists them all would mislead.
DOMINANT_IMPORTANCE = 0.95


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SyntheticControl(PlaceboInference, SummaryMixin):
    """A weighted average of donors that estimates the treated unit's untreated outcome.

    Attributes
    ----------
    weights : Series
        The weight of each donor.
    observed, synthetic, gap : Series
        The treated unit's outcome, its synthetic control's, and their difference, by period.
    effect : float
        The mean post-treatment gap.
    pre_mspe, post_mspe : float
        The mean squared gap before the start, and from the start on.
    importances : Series or None
        The importance of each predictor.
    search : Search or None
        The search for the importances.
    """

    weights: pd.Series
    observed: pd.Series
    synthetic: pd.Series
    gap: pd.Series
    pre_mspe: float
    post_mspe: float
    importances: pd.Series | None
    search: Search | None
    match: Match

    @classmethod
    def from_study(cls, study: Study, options: MatchingOptions) -> SyntheticControl:
        """Fit the study's first unit from all the others."""
        periods, units = study.outcomes.axes
        match = options.match_unit(study, [0], np.arange(1, len(units)))
        observed = study.outcomes.iloc[:, 0].rename(study.outcome)
        gap = pd.Series(match.gap, periods, name="gap")
        effect, pre, post, _ = map(
            float, compute_gap_statistics(match.gap, study.pre_period_count).values()
        )
        importances = None
        if study.predictors is not None:
            importances = pd.Series(match.importances, study.predictors.index, name="importance")
        return cls(
            weights=pd.Series(match.fit.weights, units[1:], name="weight"), observed=observed,
            synthetic=(observed - gap).rename("synthetic"), gap=gap, effect=effect, pre_mspe=pre,
            post_mspe=post, importances=importances, search=match.search, studies=[study],
            options=options, match=match,
        )  # fmt: skip

    study = property(lambda self: self.studies[0])
    treated = property(lambda self: self.study.outcomes.columns[0])
    start = property(lambda self: self.study.start, doc="The first treated period.")
    lam = property(lambda self: self.match.fit.lam)
    cv = property(lambda self: self.match.fit.cv, doc="The cross-validation loss by penalty.")

    @property
    def time_weights(self) -> pd.Series | None:
        """The weight of each pre-treatment period with method="sdid"; otherwise None."""
        if (weights := self.match.time_weights) is None:
            return None
        return pd.Series(weights, self.gap.index[: len(weights)], name="weight")

    @cached_property
    def zero_importance_fit(self) -> ZeroImportanceFit | None:
        """A fit of lower MSPE that the lower bound on the importances excludes, if one is found."""
        return find_zero_importance_fit(self.study, self.options, self.match)

    @property
    def unique(self) -> bool:
        """False if other weights match equally well."""
        return self.match.fit.unique and not self.match.is_tie_broken

    @property
    def balance(self) -> pd.DataFrame:
        """What was matched, for the treated unit, the synthetic one and the mean donor."""
        matched = self.study.predictors
        if matched is None:
            matched = self.study.outcomes.iloc[: self.study.pre_period_count]
        treated, donors = matched.iloc[:, 0], matched.iloc[:, 1:]
        table = {
            "treated": treated,
            "synthetic": self.synthetic if self.options.is_sdid else donors @ self.weights,
            "donor_mean": donors.mean(axis=1),
        }
        if self.importances is not None:
            table["importance"] = self.importances
        return pd.DataFrame(table, matched.index)

    @property
    def notes(self) -> list[str]:
        """The caveats printed under the summary."""
        notes = [*self.study.notes, *self.match.fit.notes]
        if self.match.is_tie_broken:
            notes.append(
                "On these predictors the weights are not unique: many match them equally well. "
                "These are the ones that follow the outcome best before the start."
            )
        importances = self.importances
        if (
            importances is not None
            and len(importances) > 1
            and importances.max() > DOMINANT_IMPORTANCE
        ):
            notes.append(
                f"Nearly all the importance is on one predictor, {importances.idxmax()}. The "
                "others do little more than break ties among the weights that match it, so check "
                "their balance before you say that they were matched."
            )
        if (alternative := self.zero_importance_fit) is not None:
            notes.append(
                "The lower bound on the importances, 1e-8 of the largest, determines these "
                f"weights. With all importance on {format_list(alternative.predictors)} and ties "
                "broken by the outcome, the MSPE before is "
                f"{format_number(alternative.pre_mspe, 2)} "
                f"and the effect {format_number(alternative.effect, 2)}. Report both, or pass "
                "importances."
            )
        before = self.study.outcomes.to_numpy()[: self.study.pre_period_count]
        treated, donors = before[:, 0], before[:, 1:]
        outside = int(((treated > donors.max(axis=1)) | (treated < donors.min(axis=1))).sum())
        if outside and not self.options.is_sdid:
            notes.append(
                f"In {outside} of the {len(treated)} periods before the start, {self.treated} lies "
                "outside the range of the donors, where no weighted average can follow it. Look at "
                "the gap before the start before you trust the effect."
            )
        return notes

    def placebos(self, *, workers: int = 1) -> Placebos:
        """Fit each donor from the other donors, with the same options: placebos in space.

        An interrupt returns the completed placebos, and another call resumes with the rest.

        Parameters
        ----------
        workers : int, default 1
            The number of processes.

        Returns
        -------
        Placebos
            The gaps, their MSPE ratios and the permutation p-value.
        """
        self._require_spare_donors("placebos")
        if self.study.treated_count > 1:
            raise ValueError(f"placebos ranks single units, not {self.treated}. Use conf_int.")
        assignments = [(donor,) for donor in range(1, self.study.donor_count + 1)]
        refits = self._iterate_placebo_gaps(assignments, workers)
        completed, interrupted = collect_until_interrupt(refits, "placebos")
        gaps = self._stack_gaps([gap for [gap] in completed], self.study.outcomes.columns)
        return Placebos(gaps, self.study, interrupted)

    def placebo_in_time(self, start: Any) -> SyntheticControl:
        """Refit on the pre-treatment periods, with an earlier start.

        Parameters
        ----------
        start : number, str or date
            The placebo start. Each predictor's periods shift by as many periods as the start.

        Returns
        -------
        SyntheticControl
            The placebo fit.
        """
        return self.from_study(backdate_study(self.study, start), self.options)

    def leave_one_out(self, *, workers: int = 1) -> LeaveOneOut:
        """Refit without each donor of nonzero weight, in descending order of weight.

        An interrupt returns the completed refits, and another call resumes with the rest.

        Parameters
        ----------
        workers : int, default 1
            The number of processes.

        Returns
        -------
        LeaveOneOut
            The gaps and effects.
        """
        self._require_spare_donors("leave_one_out")
        options, study = self.options, self.study
        donors, names = (
            np.arange(1, study.donor_count + 1),
            sort_nonzero_weights(self.weights).index,
        )
        refits = self._iterate_refits(
            lambda omitted: options.compute_refitted_gap(study, [0], donors[donors != omitted]),
            donors[self.weights.index.get_indexer(names)].tolist(),
            "Leaving out donors",
            workers,
        )
        completed, interrupted = collect_until_interrupt(refits, "refits")
        return LeaveOneOut(self._stack_gaps(completed, ["all donors", *names]), study, interrupted)

    def summary(self) -> Summary:
        """Return the effect, the nonzero weights and, with predictors, their balance."""
        periods, before = (
            [format_period(period) for period in self.gap.index],
            self.study.pre_period_count,
        )
        header_fields = {
            f"Effect (mean gap, {periods[before]} to {periods[-1]})": format_number(self.effect, 2),
            f"MSPE before ({periods[0]} to {periods[before - 1]})": format_number(self.pre_mspe, 2),
        }
        header_fields |= self._format_std_error()
        if self.lam:
            header_fields["λ"] = f"{self.lam:.4g}" + ", by cross-validation" * (self.cv is not None)
        tables = [build_weights_table(self.weights, "donor")]
        if self.importances is not None:
            header = ["predictor", str(self.treated), "synthetic", "mean donor"]
            rows = self.balance.iloc[:, :3].itertuples()
            tables.append(
                Table(header, [[name, *(format_number(v, 3) for v in row)] for name, *row in rows])
            )
        if self.time_weights is not None:
            tables.append(build_weights_table(self.time_weights.rename(format_period), "period"))
        title = f"{self.options.title} for {self.treated}: {self.study.outcome}"
        return Summary(title, tables, header_fields, self.notes)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the outcomes of the treated unit and of its synthetic control."""
        return synthetic_plots.plot_paths(
            self.observed, self.synthetic, self.treated, self.start, ax
        )

    def plot_gap(self, ax: Axes | None = None) -> Axes:
        """Plot the gap by period."""
        return synthetic_plots.plot_gaps(self.gap.to_frame(), self.study.outcome, self.start, ax=ax)

    def plot_weights(self, ax: Axes | None = None) -> Axes:
        """Plot the nonzero weights as bars."""
        return convex_plots.plot_weights(sort_nonzero_weights(self.weights), ax)

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Plot the cross-validation loss against the penalty."""
        return self.match.fit.plot_cv(ax)

    def _stack_gaps(self, gaps: list[Array], names: Any) -> pd.DataFrame:
        values = np.column_stack([self.match.gap, *gaps])
        return pd.DataFrame(values, self.gap.index, names[: len(gaps) + 1])
