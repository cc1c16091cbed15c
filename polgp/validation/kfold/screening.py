"""What a fold's training rows lack: levels, groups, outcomes and ranges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polgp.arrays import Array, Indices, Mask
from polgp.data.limits import MIN_ROWS
from polgp.design import Design
from polgp.design.factors import Cases
from polgp.fitting import Fitted
from polgp.messages import Message, on_validation
from polgp.validation.kfold.absorbed_levels import AbsorbedLevels
from polgp.validation.kfold.folds import Fold


class RowNote(NamedTuple):
    """Something to tell about some rows. Those with the same reason are counted together."""

    reason: Message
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


def lone_level_notes(fitted: Fitted) -> list[Message]:
    single = fitted.design.by_row(fitted.model.outcomes.copies) == 1
    lone = {
        name: np.count_nonzero((levels.counts == 1)[levels.codes] & single)
        for name, levels in _coded(fitted, False)
    }
    return [on_validation.lone_level(name, count) for name, count in lone.items() if count]


class Screen:
    """Decides, before anything is fitted, which of a fold's rows can be scored."""

    def __init__(self, fitted: Fitted) -> None:
        response = fitted.response
        observed = fitted.design.by_row(fitted.model.outcomes.observed)
        self._outcomes = Levels(np.unique(observed, return_inverse=True)[1])
        self._outcomes_must_vary = response.trials is None and response.times is None
        self._bars: dict[Message, Levels | AbsorbedLevels] = {
            on_validation.unseen_level(name): levels for name, levels in _coded(fitted, False)
        }
        if fitted.design.absorbed_codes:
            self._bars = {
                on_validation.absorbed_level_unknown(): AbsorbedLevels(fitted)
            } | self._bars
        if fitted.model.family.n_responses > 1 and response.trials is None:
            reason = on_validation.unseen_outcome(response.name)
            self._bars[reason] = self._outcomes
        self._caveats: dict[Message, Levels | Range] = {
            on_validation.new_group(name): levels for name, levels in _coded(fitted, True)
        }
        for design in _designs(fitted):
            self._caveats |= {
                on_validation.beyond_training_range(name): Range(design.frame[name].to_numpy())
                for name, variable in design.variables.items()
                if variable.kind == "continuous" and variable.role == "predictor"
            }

    def __call__(self, fold: Fold) -> tuple[Fold, list[RowNote]]:
        """The fold with only the rows to score."""
        if reason := self._unfit(fold):
            return fold._replace(tested=fold.tested[:0]), [RowNote(reason, fold.tested)]
        row_notes = []
        for reason, levels in self._bars.items():
            unseen = levels.unseen(fold)
            row_notes.append(RowNote(reason, fold.tested[unseen]))
            fold = fold._replace(tested=fold.tested[~unseen])
        for reason, values in self._caveats.items():
            row_notes.append(RowNote(reason, fold.tested[values.unseen(fold)], scored=True))
        return fold, row_notes

    def _unfit(self, fold: Fold) -> Message | None:
        codes, counts = self._outcomes.codes, self._outcomes.counts
        if len(codes) - len(fold.omitted) < MIN_ROWS:
            return on_validation.too_few_training_rows(MIN_ROWS)
        if self._outcomes_must_vary and len(counts) <= len(fold.omitted) + 1:
            left = counts - np.bincount(codes[fold.omitted], minlength=len(counts))
            if np.count_nonzero(left) < 2:
                return on_validation.constant_outcome()
        return None
