"""The frames that a fit's plots are drawn from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp.data.frames import keep_remedy
from polgp.errors import DataError, OptionError
from polgp.irt.fitting import Scaling
from polgp.irt.likelihood import MISSING
from polgp.irt.responses import Responses
from polgp.irt.tables import INTERVAL, curve_scores
from polgp.report import cells, plots
from polgp.wording import listing, shown, suggest

_CURVE_POINTS = 120


def plot_people(scaling: Scaling, people: pd.DataFrame, by: Any, colors: Any, ax: Any) -> Any:
    return plots.ideal_points(people, _groups(scaling.responses, by), colors=colors, ax=ax)


def plot_item(
    scaling: Scaling, people: pd.DataFrame, item: Any, by: Any, colors: Any, ax: Any
) -> Any:
    responses = scaling.responses
    position, groups = responses.item_position(item), _groups(responses, by)
    scores, given = curve_scores(responses.scores[position]), responses.categories[:, position]
    x = np.linspace(people["estimate"].min(), people["estimate"].max(), _CURVE_POINTS)
    draws, stretch = scaling.draws, scaling.stretch
    points = stretch.backward(x)[draws.kept] if stretch else np.tile(x, (len(draws.kept), 1))
    curves = scores[0] + np.diff(scores) @ draws.item_passing(position, points)
    low, high = np.quantile(curves, INTERVAL, axis=0)
    band = {"x": x, "estimate": curves.mean(axis=0), "conf_low": low, "conf_high": high}
    answers = people[["estimate"]].assign(answer=np.where(given == MISSING, np.nan, scores[given]))
    return plots.item_curve(
        pd.DataFrame(band),
        answers,
        groups,
        scale=dict(zip(scores, responses.labels[position], strict=True)),
        title=cells.label(responses.items[position]),
        colors=colors,
        ax=ax,
    )


def _groups(responses: Responses, by: Any) -> pd.Series | None:
    """Each person's group, in the order of the people."""
    people = responses.people
    if by is None:
        return None
    if isinstance(by, str):
        if by not in people:
            raise OptionError(
                f"{by!r} (in by) is not a column that has one value for each person. "
                f"{suggest(by, people.columns, 'such columns')} Or give a Series by person. "
                f"{keep_remedy(people, by)}".strip()
            )
        return people[by]
    if not isinstance(by, Mapping | pd.Series):
        raise OptionError(
            f"by takes a column's name, or a Series or dict by person, not {shown(by)}. Write "
            "pd.Series(groups, index=labels)."
        )
    lookup: dict[Any, Any] = {}
    for label, group in by.items():
        if cells.label(lookup.setdefault(label, group)) != cells.label(group):
            raise DataError(f"by puts {label!r} in two groups. Give each person one.")
    if absent := [label for label in people.index.tolist() if label not in lookup]:
        raise DataError(f"by has no group for {listing(absent)}. Index it by the people's labels.")
    groups = [lookup[label] for label in people.index.tolist()]
    return pd.Series(groups, people.index, getattr(by, "dtype", None), getattr(by, "name", None))
