"""The words for what was estimated, and how."""

import pandas as pd

from polgp.effects.scale import Scale
from polgp.effects.window import describe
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
