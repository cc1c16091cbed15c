"""A fit's summary, its methods paragraph, and the frames that its plots are drawn from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polgp.data.frames import keep_remedy
from polgp.errors import DataError, OptionError
from polgp.irt.estimates import INTERVAL, curve_scores, spacing_notes
from polgp.irt.likelihood import MISSING
from polgp.irt.posterior_draws import NOTABLE_CHANGE
from polgp.irt.responses import Responses
from polgp.irt.scaling import Scaling
from polgp.messages import Message, on_ideal_points
from polgp.report import Report, cells, plots
from polgp.report.ideal_points import scale_summary
from polgp.report.references import software, with_references
from polgp.wording import listing, shown, suggest

_MOST_ITEMS, _MOST_SCALES = 10, 3

_CURVE_POINTS = 120


def summarise(scaling: Scaling, people: pd.DataFrame, items: pd.DataFrame, most: int) -> Report:
    responses, sampling = scaling.responses, scaling.sampling
    is_logistic = sampling.kernel == "none"
    bent = items[items["p_nonmonotone"] > 0.5]
    header = {
        "Model": _straight_model(responses) if is_logistic else "GPIRT, whose curves may bend",
        "People": f"{len(people):,}",
        "People set aside": f"{len(responses.idle_people):,}",
        "Items": f"{len(items):,}",
        "Items set aside": f"{len(responses.unanimous_items):,}",
        "Answers": f"{responses.count:,}",
        "Kernel": sampling.kernel,
        "Random stretch": "yes" if scaling.stretch else "no",
        "Draws": f"{sampling.chains} x {sampling.draws:,}",
        "Converged": "yes" if scaling.converged else "no",
        "Highest R-hat": cells.fixed(scaling.r_hat.max(), 3),
        "Lowest ESS": cells.fixed(scaling.ess.min(), 0),
    }
    anchor = None if scaling.anchor is None else cells.label(people.index[scaling.anchor])
    notes = [*scaling.doubts, on_ideal_points.direction(anchor)]
    notes += [*spacing_notes(scaling), _answers_note(responses), *_set_aside_notes(responses)]
    if not is_logistic:
        notes.append(on_ideal_points.nonmonotone_items(len(bent), len(items), NOTABLE_CHANGE))
    if 2 * len(bent) > len(items):
        notes.append(on_ideal_points.most_items_bend())
    ranked = people.sort_values("rank")
    if len(ranked) > most:
        ranked = pd.concat([ranked.head(most - most // 2), ranked.tail(most // 2)])
        notes.append(on_ideal_points.only_ends_shown(len(people)))
    return scale_summary(
        title="Ideal points",
        header=list(header.items()),
        people=ranked,
        items=bent.sort_values("p_nonmonotone", ascending=False, kind="stable").head(_MOST_ITEMS),
        notes=notes,
    )


def methods_paragraph(scaling: Scaling, latex: bool) -> str:
    responses, sampling = scaling.responses, scaling.sampling
    model = f"a {_straight_model(responses)} model"
    if sampling.kernel != "none":
        model = "an item response model whose curves are Gaussian processes (Duck-Mayr et al. 2020)"
    said = [
        f"We scaled {len(responses.people):,} people on {len(responses.sizes):,} items with "
        f"{model}, in {software()}. We sampled the posterior by Hamiltonian Monte Carlo, in "
        f"{sampling.chains} chains of {sampling.draws:,} draws; the highest R-hat was "
        f"{scaling.r_hat.max():.3f}. Each draw has mean 0 and standard deviation 1 over the people."
    ]
    if scaling.stretch:
        said.append(
            "Unlike in the published model, each draw's scale was stretched at random, to allow "
            "for the spacing that bent curves leave open. This widens the intervals and leaves the "
            "ranks as they are; its size was chosen for coverage in simulations."
        )
    elif sampling.kernel != "none":
        said.append("The intervals take the scale's spacing from the prior.")
    return with_references(" ".join(said), latex)


def _straight_model(responses: Responses) -> str:
    return "two-parameter logistic" if responses.sizes.max() == 2 else "graded response"


def _answers_note(responses: Responses) -> Message:
    scales = pd.Series([" < ".join(map(cells.label, labels)) for labels in responses.labels])
    counts = scales.value_counts()
    return on_ideal_points.order_of_answers(list(counts.index), _MOST_SCALES)


def _set_aside_notes(responses: Responses) -> list[Message]:
    reasons = {
        "Unanimous or unanswered items": responses.unanimous_items,
        "People with no answer to a contested item": responses.idle_people,
    }
    return [
        on_ideal_points.set_aside(reason, labels.tolist())
        for reason, labels in reasons.items()
        if labels.to_flat_index().notna().any()  # a saved fit has no labels for such people
    ]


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
