"""What a fold's training rows lack: levels, groups, outcomes and ranges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.data.limits import MIN_ROWS
from polgp.design import Design
from polgp.design.factors import Cases
from polgp.fitting import Fitted
from polgp.validation.kfold.absorbed_levels import NO_ESTIMATE, AbsorbedLevels
from polgp.validation.kfold.folds import Fold
from polgp.wording import count_rows


class Remark(NamedTuple):
    """Something to tell about some rows. Remarks with the same reason are counted together."""

    reason: str
    rows: Indices
    scored: bool = False


class Levels:
    """A column of codes."""

    def __init__(self, codes: Indices) -> None:
        self.codes, self.counts = codes, np.bincount(codes)

    def unseen(self, fold: Fold) -> Mask:
        gone = np.bincount(self.codes[fold.omitted], minlength=len(self.counts))
        return (gone == self.counts)[self.codes[fold.tested]]


class Range:
    """A column of numbers."""

    def __init__(self, values: Array) -> None:
        self.values, self.ends = values, (values.min(), values.max())

    def unseen(self, fold: Fold) -> Mask:
        tested = self.values[fold.tested]
        if not np.isin(self.values[fold.omitted], self.ends).any():
            return np.zeros(len(tested), dtype=bool)
        training = np.delete(self.values, fold.omitted)
        return (tested < training.min()) | (tested > training.max())


def _designs(fitted: Fitted) -> list[Design]:
    return [fitted.design, *(fitted.parts[name] for name in fitted.further)]


def _coded(fitted: Fitted, grouping: bool) -> Iterator[tuple[str, Levels]]:
    """The grouping variables, or else the other variables and expressions that have levels."""
    for design in _designs(fitted):
        for name, variable in design.variables.items():
            if variable.kind != "continuous" and (variable.role == "group") == grouping:
                yield name, Levels(design.frame[name].array.codes)
        for label, factor in design.recipe.factors.items():
            if factor.coder and not (factor.expression.is_variable or grouping):
                yield label, Levels(Cases(design.frame, design.variables)[factor])


def lone_level_notes(fitted: Fitted) -> list[str]:
    single = fitted.design.by_row(fitted.model.outcomes.copies) == 1
    lone = {
        name: np.count_nonzero((levels.counts == 1)[levels.codes] & single)
        for name, levels in _coded(fitted, False)
    }
    return [
        f"In {count_rows(count)}, {name!r} has a level that no other row has. Its coefficient is "
        "then known only from the vague prior, which lowers elpd: merge rare levels."
        for name, count in lone.items()
        if count
    ]


class Screen:
    """Decides, before anything is fitted, which of a fold's rows can be scored."""

    def __init__(self, fitted: Fitted) -> None:
        response = fitted.response
        observed = fitted.design.by_row(fitted.model.outcomes.observed)
        self._outcomes = Levels(np.unique(observed, return_inverse=True)[1])
        self._outcomes_must_vary = response.trials is None and response.times is None
        self._bars: dict[str, Levels | AbsorbedLevels] = {
            f"{name!r} has a level that the training rows lack. Merge rare levels; or, to "
            f"predict new levels from the prior, write (1 | {name}).": levels
            for name, levels in _coded(fitted, False)
        }
        if fitted.design.absorbed_codes:
            self._bars = {NO_ESTIMATE: AbsorbedLevels(fitted)} | self._bars
        if fitted.model.family.n_responses > 1 and response.trials is None:
            reason = f"The training rows lack that level of the outcome {response.name}."
            self._bars[reason] = self._outcomes
        self._caveats: dict[str, Levels | Range] = {
            f"{name!r} is a new group, predicted from the prior.": levels
            for name, levels in _coded(fitted, True)
        }
        for design in _designs(fitted):
            self._caveats |= {
                f"{name!r} lies beyond its training range.": Range(design.frame[name].to_numpy())
                for name, variable in design.variables.items()
                if variable.kind == "continuous" and variable.role == "predictor"
            }

    def __call__(self, fold: Fold) -> tuple[Fold, list[Remark]]:
        """The fold with only the rows to score."""
        if reason := self._unfit(fold):
            return fold._replace(tested=fold.tested[:0]), [Remark(reason, fold.tested)]
        remarks = []
        for reason, levels in self._bars.items():
            unseen = levels.unseen(fold)
            remarks.append(Remark(reason, fold.tested[unseen]))
            fold = fold._replace(tested=fold.tested[~unseen])
        for reason, values in self._caveats.items():
            remarks.append(Remark(reason, fold.tested[values.unseen(fold)], scored=True))
        return fold, remarks

    def _unfit(self, fold: Fold) -> str | None:
        codes, counts = self._outcomes.codes, self._outcomes.counts
        if len(codes) - len(fold.omitted) < MIN_ROWS:
            return f"The fold has fewer than {MIN_ROWS} training rows."
        if self._outcomes_must_vary and len(counts) <= len(fold.omitted) + 1:
            left = counts - np.bincount(codes[fold.omitted], minlength=len(counts))
            if np.count_nonzero(left) < 2:
                return "The outcome is constant in the training rows."
        return None
