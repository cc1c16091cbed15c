"""What is said of the results of `irt`."""

from collections.abc import Sequence
from typing import Any

from polgp.errors import ConvergenceWarning, PolgpWarning
from polgp.messages.kinds import Count, doubt, message
from polgp.wording import listing


@doubt(ConvergenceWarning)
def chains_not_mixed(
    unsettled: Count,
    people: int,
    r_hat: float,
    worst: Any,
    highest_r_hat: float,
    ess: float,
    least_ess: int,
) -> str:
    return (
        f"The chains disagree or are too short for {unsettled:,} of {people:,} "
        f"people: R-hat reaches {r_hat:.3f}, for {worst!r} "
        f"(it should be at most {highest_r_hat}), and the effective sample size falls to "
        f"{ess:.0f} (it should be at least {least_ess}). Raise draws=. If R-hat "
        "stays high, the answers fit several orders of the people."
    )


@doubt(PolgpWarning)
def ends_alike() -> str:
    return (
        "The two ends of the scale answer most items alike, so the answers hardly say who "
        "is at which. People far from the centre may be on the wrong side, whatever their "
        "intervals. Add items that set one end against the other."
    )


@doubt(PolgpWarning)
def central_anchor(anchor: Any) -> str:
    return (
        f"The anchor {anchor!r} is not clearly on either side, so the scale's "
        "direction is a matter of chance. Choose someone nearer an end."
    )


@message
def title() -> str:
    return "Ideal points"


@message
def standardised_scale() -> str:
    return "The scale has mean 0 and standard deviation 1 over the people. N counts answers."


@message
def stretched() -> str:
    return (
        "Bent curves hardly fix the people's spacing, so each draw is stretched at random. "
        "That widens the intervals, and is no part of the published model: stretch=False "
        "leaves it out."
    )


@message
def not_stretched() -> str:
    return "With stretch=False the intervals take the people's spacing from the prior."


@message
def nonmonotone_items(bent: int, items: int, change: float) -> str:
    return (
        f"{bent:,} of {items:,} items are more likely than not to be nonmonotone: to "
        f"rise and fall by over {change} across the people's range."
    )


@message
def most_items_bend() -> str:
    return (
        "Most items bend. If they measure more than one trait, the scale winds through those "
        "and means little: look at plot_item(), and fit each trait's items apart."
    )


@message
def only_ends_shown(people: int) -> str:
    return f"Only the ends are shown; summary(most=None) has all {people:,} people."


@doubt(PolgpWarning)
def answers_not_scored(unscored: Count, answers: Count) -> str:
    return (
        f"The score leaves out {unscored:,} of {answers:,} answers, whose "
        "person or item was set aside, or whose category the item did not have when fitted."
    )


@message
def folds_of_answers(k: int) -> str:
    return f"{k} folds of answers"


@message
def answers_left_out(chains: int, draws: int) -> str:
    return f"Single answers are left out. Each fold has {chains} chains of {draws} draws."


@doubt(ConvergenceWarning)
def fold_chains_disagree(count: int, highest_r_hat: float) -> str:
    return (
        f"{count:,} answers are of people on whom a fold's chains disagree (R-hat over "
        f"{highest_r_hat}). Fit with more draws=."
    )


@message
def direction(anchor: str | None) -> str:
    side = "Those who give higher answers tend to be" if anchor is None else f"{anchor} is"
    return (
        "The scale has mean 0 and standard deviation 1 over the people. "
        f"{side} on the positive side."
    )


@message
def order_of_answers(scales: Sequence[str], most: int) -> str:
    others = f"; and {len(scales) - most:,} more" if len(scales) > most else ""
    return f"Answers are ordered as {'; '.join(scales[:most])}{others}."


@message
def set_aside(which: str, labels: Sequence[Any]) -> str:
    return f"{which} are set aside: {listing(labels, 3)}."
