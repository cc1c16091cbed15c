"""The scores of one model under one scheme of cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from polgp.errors import OptionError
from polgp.fitting import Fitted
from polgp.fitting.rows.sample import read_row_weights
from polgp.messages import Message, on_validation
from polgp.report import Report, frame_report, plots
from polgp.validation.pairing import paired_rows
from polgp.validation.scoring.log_scores import Scores
from polgp.validation.scoring.scorers import scorer_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """What `fit.loo()` and `fit.cv()` return. It prints as a small table.

    Totals run over the scored rows. Sampling weights enter them scaled to a mean of 1, and
    frequencies as they are.

    Attributes:
        scheme: How rows were left out, in words.
        outcome: The outcome as the formula writes it.
        kind: `"continuous"`, `"binary"`, `"share"`, `"count"`, `"amount"`, `"ordinal"`,
            `"nominal"`, or `"duration"`, whose rows are subjects, with their events.
        notes: How the scores were found, and which rows have none and why.
        by_answer: Whether the rows are single answers of an `irt` fit.
    """

    scheme: Message
    outcome: str
    kind: str
    notes: tuple[Message, ...]
    _rows: pd.DataFrame
    by_answer: bool = False

    def to_frame(self) -> pd.DataFrame:
        """Each row's `elpd`, `lpd`, `observed` and `predicted` outcome, `weight` and `fold`."""
        return self._rows.copy()

    @property
    def pointwise(self) -> pd.Series:
        """Each row's log predictive density when left out, unweighted; NaN if it is unscored."""
        return self._rows["elpd"].copy()

    @property
    def doubtful(self) -> pd.Series:
        """Whether the approximation is in doubt, for each row."""
        return self._rows["doubtful"].copy()

    @property
    def _scored(self) -> pd.DataFrame:
        return self._rows[self._rows["elpd"].notna().to_numpy()]

    @property
    def nobs(self) -> int:
        """The number of rows scored."""
        return _count(self._scored)

    @property
    def elpd(self) -> float:
        """The expected log predictive density, Σ log p(yᵢ | training rows). Higher is better."""
        return total(self._scored, self._scored["elpd"])

    @property
    def se(self) -> float:
        """The standard error of `elpd`, with rows taken as independent."""
        return standard_error(self._scored, self._scored["elpd"])

    @property
    def _se_by_cluster(self) -> float:
        """Where whole groups or periods were left out; otherwise `se`."""
        return standard_error(self._scored, self._scored["elpd"], "cluster" in self._rows)

    @property
    def lpd(self) -> float:
        """Σ log p(yᵢ | all rows), which flatters the model."""
        return total(self._scored, self._scored["lpd"])

    @property
    def p_eff(self) -> float:
        """`lpd − elpd`. For leave-one-out, the effective number of parameters."""
        return self.lpd - self.elpd

    @property
    def rmse(self) -> float:
        """Of the held-out predictions. Ordinal categories count as 0, 1, 2 and so on. NaN for
        categories that have no order."""
        if self.kind == "nominal":
            return np.nan
        rows = self._scored
        return float(
            np.sqrt(total(rows, (rows["observed"] - rows["predicted"]) ** 2) / _count(rows))
        )

    @property
    def brier(self) -> float:
        """The mean squared error of the probability in one trial; NaN unless binomial."""
        if self.kind != "binary":
            return np.nan
        rows = self._scored
        share, predicted = rows["observed"], rows["predicted"]
        squares = share * (1 - predicted) ** 2 + (1 - share) * predicted**2
        return float(np.average(squares, weights=rows["weight"] * rows.get("trials", 1)))

    def summary(self) -> Report:
        """The table that is printed, which can also be saved for a manuscript."""
        error = {"Brier score": self.brier} if self.kind == "binary" else {"RMSE": self.rmse}
        error = {} if self.kind in ("nominal", "duration") else error
        values = {"elpd": self.elpd, "se": self.se, "lpd": self.lpd, "p_eff": self.p_eff}
        frame = pd.DataFrame([values | error | {"N": self.nobs}], [self.outcome])
        notes, rows = list(self.notes), self._scored
        if "cluster" in rows and rows["cluster"].nunique() > 1:
            clustered = self._se_by_cluster
            notes.append(on_validation.clustered_error(clustered))
        return frame_report(frame, title=f"Cross-validation: {self.scheme}", notes=notes)

    def plot(
        self, other: Any, *, names: tuple[str, str] = ("this", "other"), ax: Axes | None = None
    ) -> Axes:
        """Each row's elpd here (across) against that under another result or fit (up)."""
        if isinstance(names, str) or len(set(names)) != 2:
            raise OptionError(f"names takes two different labels, not {names!r}.")
        mine, theirs = paired_rows({names[0]: self, names[1]: as_result(names[1], other)}).values()
        return plots.pointwise(mine["elpd"], theirs["elpd"], names=names, ax=ax)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _count(rows: pd.DataFrame) -> int:
    return round(rows["frequency"].sum()) if "frequency" in rows else len(rows)


def total(rows: pd.DataFrame, values: Any) -> float:
    return float(_count(rows) * np.average(values, weights=rows["weight"]))


def standard_error(rows: pd.DataFrame, values: Any, clustered: bool = False) -> float:
    """Of `total`. Without weights or clusters it is √n times the standard deviation."""
    count = _count(rows)
    weights = rows["weight"].to_numpy() * count / rows["weight"].sum()
    parts = pd.Series(weights * (np.asarray(values) - total(rows, values) / count))
    if clustered:
        parts = parts.groupby(rows["cluster"].to_numpy()).sum()
    elif "frequency" in rows:
        return float(np.sqrt((parts**2 / weights).sum() * count / max(count - 1, 1)))
    return float(np.sqrt(len(parts)) * parts.std())


def as_result(name: Any, model: Any) -> CrossValidation:
    result = model.loo() if callable(getattr(model, "loo", None)) else model
    if callable(getattr(result, "cv", None)):
        raise OptionError(f"{name!r} has no loo(). Pass what each fit's cv() returns.")
    if not isinstance(result, CrossValidation):
        raise OptionError(
            f"{name!r} must be a polgp fit, or what its loo() or cv() returns, not "
            f"{type(model).__name__}. For a linear model or GLM, use gp(..., kernel='none')."
        )
    return result


def collect(
    fitted: Fitted,
    scheme: Message,
    scores: Scores,
    inside: Scores,
    notes: Sequence[Message],
    **more: Any,
) -> CrossValidation:
    """`inside` are the scores given all rows. `more` are further columns, or None."""
    data, family, scorer = fitted.design.data, fitted.model.family, scorer_of(fitted)
    outcomes, notes = scorer.outcomes, [*notes, *scorer.notes]
    elpd, lpd = scores.log_density, inside.log_density
    if fitted.model.is_quasi:
        elpd, lpd = (family.log_score(outcomes, part.predicted) for part in (scores, inside))
        notes = [*notes, on_validation.quasi_likelihood()]
    sampling = read_row_weights(data, fitted.options, "sampling")
    columns = {
        "elpd": elpd,
        "lpd": lpd,
        "observed": outcomes.observed,
        "predicted": scores.predicted,
        "trials": outcomes.trials,
        "weight": outcomes.copies if sampling is None else sampling / sampling.mean(),
        "frequency": outcomes.frequency,
        "doubtful": False,
    } | more
    rows = pd.DataFrame({k: v for k, v in columns.items() if v is not None}, data.index)
    rows = scorer.by_unit(rows)
    if sampling is not None:
        notes = [*notes, on_validation.weighted_rows(fitted.options.weights)]
    kind = (fitted.model.is_quasi and family.reads) or family.outcome
    return CrossValidation(scheme, fitted.response.name, kind, tuple(notes), rows)
