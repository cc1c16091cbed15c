"""The titles of effects, and what is said under them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polgp.errors import (
    ExtrapolationWarning,
    PolgpWarning,
)
from polgp.messages.kinds import Count, doubt, message
from polgp.report.cells import label, number
from polgp.wording import count_rows, joined, listing


@message
def missing_predictors(count: Count) -> str:
    return f"Left out for missing predictors: {count_rows(count)}."


@message
def missing_subgroup(count: Count) -> str:
    return f"Left out for a missing subgroup: {count_rows(count)}."


@message
def newdata_lacks_weights(weights: str) -> str:
    return f"Rows are not weighted: newdata has no column {weights!r}."


@message
def newdata_lacks_trials() -> str:
    return "Rows are not weighted by their trials, which newdata does not give."


@message
def averaged_over_subjects() -> str:
    return "Averages are over subjects, whose rows count by their share of its time."


@message
def averaged_over_trials() -> str:
    return "Averages are over trials, not rows."


@message
def weighted_by(weights: str) -> str:
    return f"Averages are weighted by {weights}."


@message
def averaged_over_a_sample(names: Sequence[str], count: int, sampled: int, distinct: int) -> str:
    return (
        f"{', '.join(names)} takes {count:,} values, so each average is over a "
        f"systematic sample of {sampled:,} of the {distinct:,} distinct rows."
    )


@message
def coefficients_are_not_effects() -> str:
    return "The kernel carries a part of every slope, so these are not the effects."


@message
def average_predictions(quantity: str) -> str:
    return f"Average predictions of {quantity}"


@message
def trend_coefficients() -> str:
    return "Trend coefficients"


@message
def differences(title: str) -> str:
    return f"Differences in {title[0].lower()}{title[1:]}"


@message
def standard_deviation(name: str, sd: float) -> str:
    return f"One standard deviation of {name} is {number(sd)}."


@message
def staggered_treatment(name: str, time: str, unit: str) -> str:
    return (
        f"{name} changes at a different {time} from one {unit} to another. Its effect "
        "is the average over the treated rows, against rows not yet treated, and its error is "
        "for those rows."
    )


@message
def treated_without_comparison(
    name: str, count: Count, unit: str, units: str, time: str, times: str
) -> str:
    return (
        f"Left out of the effect of {name}, for want of untreated rows to compare with: "
        f"{count_rows(count)}, of {unit} {units} in {time} {times}."
    )


@message
def perfectly_fitted_rows(count: int) -> str:
    return (
        f"Averages include the {count:,} rows that absorbed effects fit perfectly. No variable "
        "has an effect there."
    )


@message
def subgroups_at_bounds() -> str:
    return (
        "An average over such rows alone is at the outcome's bound. An error of zero there does "
        "not show how far from that bound the truth may be."
    )


@message
def only_perfectly_fitted_rows() -> str:
    return (
        "Absorbed effects fit all of these rows perfectly, as their groups' outcomes never vary. "
        "They have a value only on scale='response', and in their own groups."
    )


@message
def average_effects(quantity: str) -> str:
    return f"Average marginal effects on {quantity}"


@message
def standard_errors(description: str) -> str:
    return f"Standard errors: {description}."


@message
def borrowed_errors(names: Sequence[str]) -> str:
    return (
        f"Too few clusters, rows or events bear on {listing(names)} to show their own error, so it "
        "is raised to what the others show (Conley and Taber 2011)."
    )


@message
def absorbed_effects(labels: Sequence[str]) -> str:
    return f"Absorbed effects: {' + '.join(labels)}."


@message
def target(population: bool, treatments: Sequence[str] = ()) -> str:
    if population:
        but = f" other than for {joined(treatments)}" if treatments else ""
        return f"Errors{but} allow for having drawn these rows from a population."
    return "Errors are for the average over these rows."


@message
def within_these_groups(groupings: Sequence[str], variables: Sequence[str] = ()) -> str:
    """With no `variables` it is of average predictions."""
    what = (
        f"The effect of {', '.join(variables)} is the average" if variables else "Each average is"
    )
    return (
        f"{what} in these rows' own groups of {', '.join(groupings)}. In a population of such "
        "groups it is less certain: ask for target='population'."
    )


@message
def overlap_weighted(terms: Sequence[str], every_row: bool) -> str:
    which, rest = ("all", "") if every_row else (", ".join(terms), " Elsewhere rows count equally.")
    return (
        f"Overlap-weighted: {which}. As in OLS, a row counts as far as the variable varies among "
        f"rows like it.{rest}"
    )


@message
def equal_weights_less_precise(ratios: Mapping[Any, float]) -> str:
    which = ", ".join(f"{name} ({ratio:.0f} times)" for name, ratio in ratios.items())
    return f"Equal weights give far larger errors than estimand='overlap' for {which}."


@message
def equal_weights_where_constant(terms: Sequence[str]) -> str:
    return f"Where {' or '.join(terms)} does not vary among alike rows, all rows count equally."


@message
def subgroups_of_new_rows(by: Sequence[str]) -> str:
    return (
        f"New rows have no residuals, so the subgroups of {', '.join(by)} differ only as far as "
        "their predictors do."
    )


@doubt(PolgpWarning)
def subgroups_not_saved(name: str, remedy: str) -> str:
    return f"{subgroups_of_new_rows([name])} {remedy}"


@message
def constant_within_subgroup(terms: Sequence[str]) -> str:
    return (
        f"In a subgroup with only one value of {' or '.join(terms)}, its effect is "
        "the model's own, which may not know the subgroup."
    )


@message
def slope_per_day(name: str) -> str:
    return f"The slope of {name} is per day."


@message
def per_unit(name: str, has_jumps: bool, in_days: bool) -> str:
    said = [f"The effect of {name} per unit includes its jumps."] * has_jumps
    return " ".join(said + [f"The effect of {name} is per day."] * in_days)


@message
def slope_without_jumps(name: str, listed: bool, most: int, in_days: bool) -> str:
    jumps = (
        "A jump is the difference between the two sides of a step, averaged over the rows' other "
        "variables."
        if listed
        else f"They are more than {most}, or differ by row; for its whole effect, give two ends "
        "with values=."
    )
    return f"The slope of {name} leaves out its jumps. {jumps}{f' {slope_per_day(name)}' * in_days}"


@message
def no_slope(name: str, stepped: bool, span: str) -> str:
    cause = "enters through a step" if stepped else "is in an exponential kernel"
    return (
        f"{name} {cause}, so it has no slope. Its effect is the first difference {span}; "
        "choose other ends with values=."
    )


@message
def first_difference(name: str, span: str) -> str:
    return f"The effect of {name} is a first difference across {span}."


@message
def tied_columns(
    followers: Mapping[tuple[str, ...], Sequence[str]],
    factors: Sequence[Sequence[str]],
    unknown: Mapping[str, str],
) -> str:
    """The columns made from each set of sources, the dummies of each factor, and the source of each
    column whose form was not recognised."""
    facts = [
        f"{joined(names)} move{'s' * (len(names) == 1)} with {joined(sources)}"
        for sources, names in followers.items()
    ]
    facts += [
        f"{joined(names)} are one factor, each against its omitted level" for names in factors
    ]
    facts += [
        f"{name} is an unknown function of {source}, so neither has an effect"
        for name, source in unknown.items()
    ]
    return f"Tied columns: {'; '.join(facts)}."


@doubt(ExtrapolationWarning)
def no_treated_rows(name: str) -> str:
    return (
        f"The effect of {name} is left blank: none of these rows is treated and has untreated ones "
        "to compare with. Include such rows, or drop the terms that leave it no comparison."
    )


@doubt(ExtrapolationWarning)
def infinite_on_the_link(name: str) -> str:
    return (
        f"The effect of {name} is left blank on the link scale: in some cohort and period every "
        "treated outcome is at one bound, such as 0, so its effect there has no finite estimate. "
        "Use scale='response'."
    )


@doubt(ExtrapolationWarning)
def no_untreated_level(name: str, unit: str, time: str) -> str:
    return (
        f"Not identified, and so left blank: results that set {name}. It is a staggered treatment, "
        f"and where a {unit} is treated from its first {time}, or all are treated in a {time}, no "
        "untreated rows show what it changes. Leave those rows out of newdata=, or use "
        f"ame({name!r}), which does so."
    )


@doubt(ExtrapolationWarning)
def determined_by_controls(terms: Sequence[str]) -> str:
    return (
        f"The other predictors determine {', '.join(terms)}: no two alike rows differ in it, so it "
        "has no overlap-weighted effect, and is left blank. Drop the predictors that determine it."
    )


@doubt(ExtrapolationWarning)
def not_identified(names: Sequence[str], aliased: bool, separated: bool) -> str:
    said = f"Not identified, and so left blank: effects of {listing(names)}."
    if aliased:
        said += (
            " They set rows to combinations that the data cannot tell apart or do not have (see "
            "the columns dropped in the summary). Use by= or newdata= to keep to rows that vary, "
            "or differences() for an interaction."
        )
    if separated:
        said += " Separation leaves some coefficients with no finite estimate (see the summary)."
    return said


@doubt(ExtrapolationWarning)
def slope_at_heap(name: str, share: float, heap: Any, ends: Sequence[Any], is_date: bool) -> str:
    low, high = (_argument(end, is_date) for end in ends)
    return (
        f"The slope of {name} is not identified: {share:.0%} of the rows are at {label(heap)}, "
        f"where it rests on the prior. Ask for a difference, as with values={{{name!r}: ({low}, "
        f"{high})}}."
    )


def _argument(value: Any, is_date: bool) -> str:
    return repr(label(value)) if is_date else label(value)


class FarSetting(NamedTuple):
    """Values that take many rows away from the data."""

    share: float  # of the rows
    values: tuple[tuple[str, Any], ...]  # of continuous variables, or one level of a factor
    differing: tuple[str, ...] = ()  # for a level: the variables that set its rows apart
    cutoff: Any = None  # where the level begins, if a cutoff in one variable defines it
    cutoff_is_date: bool = False

    @property
    def absent_level(self) -> tuple[str, Any] | None:
        """A factor, and its level that those rows never have."""
        return self.values[0] if self.differing and self.cutoff is None else None


@doubt(ExtrapolationWarning)
def extrapolation(settings: Sequence[FarSetting]) -> str:
    """The worst of the `settings` comes first."""
    worst = settings[0]
    remedy = "Choose values nearer the data, or average over comparable rows with newdata= or by=."
    if worst.cutoff is not None:
        remedy = (
            f"The data show the effect of {worst.values[0][0]} only at its cutoff: ask for it with "
            f"at={{{worst.differing[0]!r}: {_argument(worst.cutoff, worst.cutoff_is_date)}}}."
        )
    elif worst.absent_level:
        remedy = (
            f"Average over comparable rows with newdata= or by=, such as those with {_set(worst)}."
        )
    return f"{_unlike_the_data(settings)} Those results lean on the trend and the prior. {remedy}"


@doubt(ExtrapolationWarning)
def extrapolation_left_blank(settings: Sequence[FarSetting]) -> str:
    return (
        f"{_unlike_the_data(settings)} Their effect would be a guess, so the average is left "
        "blank. Ask for estimand='overlap', or for the effect among rows at that level, such as "
        "the treated, with newdata=. estimand='equal' gives the guess."
    )


def _set(setting: FarSetting) -> str:
    return " and ".join(f"{name} = {label(value)}" for name, value in setting.values)


def _unlike_the_data(settings: Sequence[FarSetting]) -> str:
    each = []
    for setting in settings:
        apart = f", whose rows differ in {', '.join(setting.differing)}" * bool(setting.differing)
        each.append(f"{_set(setting)}{apart} ({setting.share:.0%})")
    return f"Extrapolation: many rows are unlike any in the data once set to {'; '.join(each)}."
