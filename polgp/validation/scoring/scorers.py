"""Scoring held-out rows of a fit. What is scored is a row, or for durations a whole subject.

Each method returns the `Scores` of the rows that it is asked for. `leftover` is (observations,):
the variance of f that the fit's features leave out.
"""

import pandas as pd

from polgp.arrays import Array, Indices
from polgp.fitting import Fitted
from polgp.fitting.functionals import value_rows
from polgp.inference.latent.conditional import Conditional
from polgp.inference.posterior.arguments import family_of, moments_at
from polgp.messages import Message
from polgp.validation.scoring.log_scores import (
    Forecast,
    Scores,
    fitted_scores,
    mix,
    state_log_weights,
)
from polgp.validation.scoring.omission import forecast_at, forecast_without, without_one_copy
from polgp.validation.scoring.subjects import Subjects


class SingleRows:
    """Scores each row by itself."""

    notes: tuple[Message, ...] = ()  # for the result

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.outcomes = fitted, fitted.model.outcomes

    def by_unit(self, rows: pd.DataFrame) -> pd.DataFrame:
        """From a result with a line for each row to one with a line for each unit scored."""
        return rows

    def given_all(self) -> Scores:
        """Of every row, with none left out."""
        return fitted_scores(self.fitted)

    def without(self, omitted: Indices, tested: Indices, leftover: Array) -> Scores:
        """At the fit's hyperparameters. `tested` are positions among the `omitted` rows."""
        mode = self.fitted.posterior.mode
        mean, variance, outcomes = forecast_without(self.fitted.predictor(mode), omitted)
        variance = variance[tested] + leftover[omitted[tested]]
        return Forecast(family_of(mode), mean[tested], variance).score(outcomes[tested])

    def without_one(self, component: Conditional, row: Indices, leftover: Array) -> Scores:
        """Of one row, (1,), under a component of the posterior that lacks one copy of it."""
        rest = without_one_copy(self.fitted.predictor(component), row)
        mean, variance, outcome = forecast_at(rest, row)
        return Forecast(family_of(component), mean, variance + leftover[row]).score(outcome)

    def under(self, trained: Fitted, rows: Indices) -> Scores:
        """Under a fit to other rows."""
        data, known = self.fitted.design.data.iloc[rows], self.fitted.model.outcomes[rows]
        encoded = trained.design.encode(trained.design.prepare(data)[0])
        outcomes, components = trained.outcomes(data, known), []
        for component in trained.posterior.components():
            moments = moments_at(component, value_rows(encoded), encoded.offset)
            components.append(Forecast(family_of(component), *moments).score(outcomes))
        return mix(components, state_log_weights(trained.posterior))


def scorer_of(fitted: Fitted) -> SingleRows | Subjects:
    return SingleRows(fitted) if fitted.design.subject_of is None else Subjects(fitted)
