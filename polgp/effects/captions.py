"""The words for what was estimated, and how."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from polgp.effects.scale import Scale
from polgp.effects.window import describe
from polgp.fitting import Fitted
from polgp.report.cells import label
from polgp.settings import SETTINGS
from polgp.wording import listing

AVERAGE_EFFECTS = "Average marginal effects on"


def absorbed_note(labels: Sequence[str]) -> str:
    return f"Absorbed effects: {' + '.join(labels)}."


def target_note(population: bool) -> str:
    if population:
        return "Errors allow for having drawn these rows from a population."
    return "Errors are for the average over these rows."


def overlap_notes(terms: Sequence[str], every_row: bool) -> list[str]:
    """One line that says which rows are not plain averages, if any are not."""
    which, rest = ("all", "") if every_row else (", ".join(terms), " Elsewhere rows count equally.")
    note = (
        f"Overlap-weighted: {which}. As in OLS, a row counts as far as the variable varies among "
        f"rows like it.{rest}"
    )
    return [note] * bool(terms)


def precision_notes(equal: pd.DataFrame, overlap: pd.DataFrame) -> list[str]:
    """One line on the variables whose errors are far larger in the first frame of effects."""
    errors = [own.groupby("term", sort=False)["std_error"].mean() for own in (equal, overlap)]
    ratios = (errors[0] / errors[1].astype(float)).reindex(errors[0].index)
    ratios = ratios[ratios > SETTINGS.far_less_precise]
    which = ", ".join(f"{name} ({ratio:.0f} times)" for name, ratio in ratios.items())
    note = f"Equal weights give far larger errors than estimand='overlap' for {which}."
    return [note] * len(ratios[:1])


def borrowing_notes(names: Sequence[str]) -> list[str]:
    note = (
        f"Too few clusters, rows or events bear on {listing(names)} to show their own error, so it "
        "is raised to what the others show (Conley and Taber 2011)."
    )
    return [note] * bool(names)


def new_subgroups_note(by: Sequence[str]) -> str:
    return (
        f"New rows have no residuals, so the subgroups of {', '.join(by)} differ only as far as "
        "their predictors do."
    )


def unvaried_note(terms: Sequence[str]) -> str:
    return f"Where {' or '.join(terms)} does not vary among alike rows, all rows count equally."


def unseen_note(terms: Sequence[str]) -> str:
    return (
        f"In a subgroup with only one value of {' or '.join(terms)}, its effect is "
        "the model's own, which may not know the subgroup."
    )


def no_treated_warning(name: str) -> str:
    return (
        f"The effect of {name} is left blank: none of these rows is treated and has untreated ones "
        "to compare with. Include such rows, or drop the terms that leave it no comparison."
    )


def determined_warning(terms: Sequence[str]) -> str:
    return (
        f"The other predictors determine {', '.join(terms)}: no two alike rows differ in it, so it "
        "has no overlap-weighted effect, and is left blank. Drop the predictors that determine it."
    )


def difference_label(high: Any, low: Any) -> str:
    subtracted = label(low)
    bracketed = subtracted.startswith("-") or " - " in subtracted
    return f"{label(high)} - ({subtracted})" if bracketed else f"{label(high)} - {subtracted}"


def quantity(fitted: Fitted, scale: Scale) -> str:
    """What a prediction on this scale is a prediction of."""
    response, family = fitted.response, fitted.model.family
    if fitted.design.spells:
        return describe(fitted, scale)
    name = response.name
    if own := family.caption(scale.name, name):
        return own
    if family.outcome == "binary":
        success = label(response.levels[1])
        name = f"P({success})" if response.trials is not None else f"P({name} = {success})"
    if scale.name == "response":
        if response.counts is not None:
            return "P(outcome)"
        return f"P({name} = outcome)" if family.n_responses > 1 else name
    if family.n_responses > 1:
        return f"latent {name}"
    if family.outcome in ("count", "share"):
        name = f"E({name})"
    return name if family.link.name == "identity" else f"{family.link.name} {name}"
