"""What is said of leave-one-out and of folds."""

from collections.abc import Sequence
from typing import Any

from polgp.errors import ApproximationWarning, PolgpWarning
from polgp.messages.kinds import Count, Doubt, Message, doubt, message
from polgp.wording import count_rows


@message
def absorbed_level_unknown() -> str:
    return (
        "The training rows give no estimate of its absorbed effects: they lack its group, or do "
        "not link its groups, or the group's outcome never varies there. To predict new groups, "
        "write (1 | g) instead."
    )


@message
def random_folds(k: int) -> str:
    return f"{k} folds"


@message
def leave_each_out(name: str) -> str:
    return f"leaving out each {name}"


@message
def folds_of_groups(k: int, name: str) -> str:
    return f"{k} folds of {name}"


@message
def forward_in_time(name: str, start: str, horizon: int) -> str:
    return f"forward in {name} from {start}, horizon {horizon}"


@message
def early_rows_only_train(count: Count) -> str:
    return f"The earlier {count_rows(count)} only train."


@message
def lone_level(name: str, count: Count) -> str:
    return (
        f"In {count_rows(count)}, {name!r} has a level that no other row has. Its coefficient is "
        "then known only from the vague prior, which lowers elpd: merge rare levels."
    )


@message
def unseen_level(name: str) -> str:
    return (
        f"{name!r} has a level that the training rows lack. Merge rare levels; or, to "
        f"predict new levels from the prior, write (1 | {name})."
    )


@message
def unseen_outcome(outcome: str) -> str:
    return f"The training rows lack that level of the outcome {outcome}."


@message
def new_group(name: str) -> str:
    return f"{name!r} is a new group, predicted from the prior."


@message
def beyond_training_range(name: str) -> str:
    return f"{name!r} lies beyond its training range."


@message
def too_few_training_rows(least: int) -> str:
    return f"The fold has fewer than {least} training rows."


@message
def constant_outcome() -> str:
    return "The outcome is constant in the training rows."


@message
def fold_not_computable() -> str:
    return "The fold cannot be computed at these hyperparameters."


@message
def fold_refused(refusal: str) -> str:
    return f"The fold cannot be fitted: {refusal}"


@message
def rows_refused(refusal: str) -> str:
    return f"The fold's fit refuses each of them: {refusal}"


@message
def in_some_folds(count: int, folds: int, raised: Doubt) -> str:
    return f"In {count} of {folds} folds: {raised}"


@message
def tally(label: str, count: int, why: Message) -> str:
    return f"{label}, {count_rows(count)}: {why}"


@message
def hyperparameters_saw_every_row() -> str:
    return "The hyperparameters were fitted to every row, so elpd is somewhat too high."


@message
def outcome_saw_every_row(outcome: str) -> str:
    return f"The outcome {outcome} is defined from every row, the held-out ones too."


@message
def leave_one_out() -> str:
    return "leave-one-out"


@message
def indispensable_rows(count: Count) -> str:
    return (
        f"The score is too high in {count_rows(count)} (see .doubtful), without which an "
        "absorbed group's outcome would never vary, or its effect have no estimate. cv() "
        "leaves such rows out."
    )


@message
def refitted_rows(count: Count) -> str:
    return f"The posterior was found again without each of {count_rows(count)}."


@message
def doubtful_approximation(count: Count) -> str:
    return (
        f"The leave-one-out approximation is doubtful in {count_rows(count)} "
        "(see .doubtful). Use loo(refit=True), or cv()."
    )


@message
def influential_rows(count: Count) -> str:
    return (
        f"The hyperparameters depend so much on {count_rows(count)} (see "
        ".doubtful) that the score there is too high. Use cv()."
    )


@message
def by_importance_sampling() -> str:
    return "By Pareto-smoothed importance sampling of the draws of f."


@message
def hyperparameters_at_mode() -> str:
    return "The hyperparameters are kept at the mode that all the rows give."


@message
def clusters_in_batches(count: int, batches: int) -> str:
    return f"{count:,} of the clusters were left out in {batches} batches."


@message
def nested_fixed_effects(name: str) -> str:
    return f"Fixed effects within one {name} are estimated from its other rows."


@message
def shared_absorbed_effects() -> str:
    return "Absorbed effects that clusters share are taken as balanced against others."


@message
def unpredictable_rows(count: Count) -> str:
    return f"Not scored: {count_rows(count)} that no other row can predict."


@message
def quasi_likelihood() -> str:
    return (
        "Only the mean is modelled, so elpd is the quasi-likelihood of the predicted means. It "
        "compares models of this family alone."
    )


@message
def clustered_error(error: float) -> str:
    return f"Clustered by the group or period left out, se is {error:,.1f}."


@message
def weighted_rows(weights: Any) -> str:
    return f"Rows are weighted by {weights!r}, scaled to mean 1."


@doubt(PolgpWarning)
def rows_not_shared(lost: Count, shared: Count) -> str:
    return (
        f"The comparison leaves out {count_rows(lost)} that only some of the models could "
        f"score, and rests on the other {shared:,}."
    )


@message
def leave_one_cluster_out(name: str, but_for_effects: bool) -> str:
    return f"leave-one-{name}-out" + ", but for its own fixed effects" * but_for_effects


@message
def without_refits(scheme: Message) -> str:
    return f"{scheme}, hyperparameters kept"


@message
def by_cavities(exact: bool, reweighted: bool) -> str:
    how = "In closed form" if exact else "Approximated by dividing out each row's site"
    if reweighted:
        return f"{how}, with the hyperparameters reweighted for each row."
    return f"{how}, at the fitted hyperparameters."


@doubt(ApproximationWarning)
def doubtful_rows(causes: Sequence[Message]) -> str:
    return " ".join(causes)


@doubt(PolgpWarning)
def troubled_folds(troubles: Sequence[Message]) -> str:
    return " ".join(troubles)


@message
def subjects_left_out() -> str:
    return (
        "Subjects are left out whole. The times at which events can happen, and the fine course of "
        "the baseline hazard, come from all of them: read elpd only beside another model's."
    )
