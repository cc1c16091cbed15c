"""The words for what was estimated, and how."""

from collections.abc import Sequence

import pandas as pd

from polgp.effects.durations.survival_window import describe
from polgp.effects.estimator.averages import random_groupings
from polgp.effects.question.scale import Scale
from polgp.fitting import Fitted
from polgp.messages import Message, on_effects
from polgp.report.cells import label
from polgp.settings import SETTINGS


def precision_notes(equal: pd.DataFrame, overlap: pd.DataFrame) -> list[Message]:
    """One line on the variables whose errors are far larger in the first frame of effects."""
    errors = [frame.groupby("term", sort=False)["std_error"].mean() for frame in (equal, overlap)]
    ratios = (errors[0] / errors[1].astype(float)).reindex(errors[0].index)
    ratios = ratios[ratios > SETTINGS.far_less_precise]
    return [on_effects.equal_weights_less_precise(ratios.to_dict())] * len(ratios[:1])


def quantity(fitted: Fitted, scale: Scale) -> str:
    """What a prediction on this scale is a prediction of."""
    response, family = fitted.response, fitted.model.family
    if fitted.design.spells:
        return describe(fitted, scale)
    name = response.name
    if caption := family.caption(scale.name, name):
        return caption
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


def within_group_notes(fitted: Fitted, variables: Sequence[str]) -> list[Message]:
    """An average in the groups at hand is far surer than lme4's fixed effect. Say so. With no
    `variables` it is an average of predictions."""
    if not variables:
        groupings = random_groupings(fitted)
        return [on_effects.within_these_groups(groupings)] * bool(groupings)
    inputs = fitted.design.inputs
    varying = [
        (name, inputs[term.group].name)
        for term in fitted.design.terms
        if term.group is not None
        for coefficient in term.coefficients
        for column in (*coefficient.numeric, *dict(coefficient.levels))
        for name in inputs[column].variables
        if name in variables
    ]
    if not varying:
        return []
    names, groupings = (list(dict.fromkeys(side)) for side in zip(*varying, strict=True))
    return [on_effects.within_these_groups(groupings, names)]
