"""What is said of the rows, the outcome and the columns, before anything is fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

from polgp.errors import (
    ApproximationWarning,
    ExtrapolationWarning,
    PolgpWarning,
)
from polgp.messages.kinds import Count, doubt, message
from polgp.wording import count_rows, listing, masking, quoted


@message
def outside_subset(count: Count) -> str:
    return f"subset= leaves out {count_rows(count)}."


@message
def zero_weights(count: Count) -> str:
    return f"Left out for a weight of zero: {count_rows(count)}."


@message
def missing_values(count: Count) -> str:
    return f"Left out for missing values: {count_rows(count)}."


@doubt(PolgpWarning)
def lone_primary_units(strata: Sequence[Any]) -> str:
    return (
        f"One primary unit alone was drawn in the strata {listing(strata)}. Each is measured from "
        "the overall mean, which makes errors somewhat too large. Merge each with a like stratum."
    )


@message
def event_coded_as_two(event: str) -> str:
    return f"As in R, {event} = 2 is the event, and 1 is censoring."


@message
def rows_as_subjects(may_be_grouped: bool) -> str:
    return (
        "Each row counts as a subject. If a subject has several rows, name its column with "
        f"{'groups= or ' * may_be_grouped}panel=."
    )


@doubt(PolgpWarning)
def levels_without_events(name: str, levels: Sequence[Any]) -> str:
    return (
        f"There are no events where {name} is {listing(levels)}, so only the prior "
        "keeps the hazard there above zero, and its errors are rough. Merge levels, or "
        "use method='mcmc'."
    )


@doubt(PolgpWarning)
def events_in_order() -> str:
    return (
        "The predictors put the events in almost perfect order, so only the prior keeps the "
        "hazard ratios finite. Check that none of them is computed from the duration."
    )


@message
def weights_beside_a_lag(weights: Any) -> str:
    return (
        f"{weights} weights the averages, and not the fit: beside effects of the units, "
        "weights on rows would bias the effect of a lagged outcome."
    )


@doubt(ApproximationWarning)
def short_panel_bias(unit: str, each: float, bias: str) -> str:
    return (
        f"With effects of {unit} that rest on {each:,.1f} outcomes each, "
        f"{bias}, and intervals do not allow for that. Leave kernel='none' out: the "
        "default has correlated random effects instead."
    )


@doubt(PolgpWarning)
def row_of_totals(name: Any, total: float, row: Any) -> str:
    return (
        f"{name!r} is {total:,.6g} in the row {row}, which is the sum "
        "of its other rows. If that is a row of totals, drop it."
    )


@doubt(PolgpWarning)
def numbers_as_levels(name: str, count: int) -> str:
    return (
        f"{name!r} is an ordered categorical of {count} numbers, so each gets an effect "
        f"of its own. For one slope, convert it with data[{name!r}].astype(float). To keep the "
        f"categories, write C({quoted(name)})."
    )


@doubt(PolgpWarning)
def negative_level_as_one(name: str, levels: Sequence[Any], labels: Mapping[Any, str]) -> str:
    """`labels` name numeric levels, if the file has any."""
    zero, one = (
        f"{level!r} ({labels[level]!r} in the file)" if labels else repr(level) for level in levels
    )
    first, second = (f"I({quoted(name)} == {level!r})" for level in levels)
    return (
        f"The outcome {name!r} counts {one} as 1 and {zero} as 0, so a positive effect makes "
        f"{levels[1]!r} more likely. Write {first} ~ ... for the reverse, or {second} ~ ... to "
        "keep it."
    )


@doubt(PolgpWarning)
def no_answer_as_level(name: str, levels: Sequence[Any]) -> str:
    return f"The outcome {name!r} has {listing(levels)} as a level. {masking(name, levels)}"


@doubt(PolgpWarning)
def few_events(count: float, slopes: int) -> str:
    remedy = " Use fewer predictors or levels." * (slopes > 1)
    return (
        f"The fit rests on {count:,.0f} event{'s' * bool(count > 1)}, too few to trust its "
        f"errors: however many the subjects, it is the events that inform a hazard.{remedy}"
    )


@message
def staggered_adoption(treatment: str, unit: Sequence[str], time: str) -> str:
    return (
        f"{treatment} begins at different times in different units. Effects of {'^'.join(unit)} "
        f"and {time} then make early adopters the controls of later ones, which is biased if the "
        "effect changes over time."
    )


@doubt(PolgpWarning)
def two_way_effects_biased(treatment: str, unit: Sequence[str], time: str) -> str:
    remedy = "The default kernel and polgp.did give the effect on the treated."
    return f"{staggered_adoption(treatment, unit, time)} {remedy}"


@message
def period_length(time: str, step: Any, shifts: Sequence[str]) -> str:
    return (
        f"{time} advances by {step} a period. Rows that lack "
        f"the period needed for {', '.join(shifts)} are dropped."
    )


@message
def margins_left_out(margins: Sequence[str]) -> str:
    return (
        f"As in R, the interactions leave out {listing(margins)}, so the model depends on the "
        f"reference levels. Add {' + '.join(margins[:6])} to the formula to free it of them."
    )


@doubt(ExtrapolationWarning)
def rows_without_estimate(count: Count) -> str:
    return (
        f"The fit has no estimate for {count_rows(count)} of newdata, so they are treated "
        "as missing. An absorbed level is new or was dropped, or the fitted rows do not "
        "identify that combination of values."
    )


@doubt(ExtrapolationWarning)
def new_units() -> str:
    return (
        "newdata has units that the fit lacks. Their effects depend on their own history, "
        "which is taken to be average, so their intervals are too narrow. Fit with their "
        "rows, or without effects of the units."
    )


@message
def unlinked_sets(first: str, second: str, count: int) -> str:
    return (
        f"{first} and {second} fall into {count:,} sets that no row links, so their effects "
        "cannot be compared between sets."
    )


@message
def large_factor_absorbed(name: str, most: int) -> str:
    return f"{name} has over {most:,} levels, so it is absorbed: '| {quoted(name)}'."


@message
def aliased_columns(
    dropped: Sequence[str], absorbed_by: Sequence[str], beside_effects: bool
) -> str:
    cause = "collinear with the absorbed effects" if beside_effects else "empty or collinear"
    said = f"Dropped from the trend, as {cause}: {listing(dropped)}."
    if absorbed_by:
        said += f" Coefficients of {listing(absorbed_by)} absorb them, and depend on that choice."
    return said


@message
def singletons_dropped(count: Count) -> str:
    return f"Dropped {count_rows(count)} alone in an absorbed group (singletons)."


@message
def constant_groups_dropped(count: Count, outcome_kind: str | None) -> str:
    outcome = "is always 0" if outcome_kind in ("count", "amount") else "never varies"
    outcome = "is always 0 or always 1" if outcome_kind == "share" else outcome
    return f"Dropped {count_rows(count)} in absorbed groups whose outcome {outcome}."


@message
def correlated_effects(unit: str, each: float, has_lags: bool, has_gaps: bool) -> str:
    return (
        f"With {each:,.1f} outcomes for each {unit}, the usual fit is biased. Its effects are "
        "correlated random effects instead: normal, about a mean that follows the predictors' "
        f"averages{' and the first outcome' * has_lags}."
    ) + " Each unbroken run of periods has its own." * has_gaps


@doubt(PolgpWarning)
def objects_saved_as_text(types: Sequence[str]) -> str:
    return f"The data hold objects of type {listing(types)}, which are saved as text."
