"""`irt`, the function that users call, and its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from polgp import checks, storage
from polgp.effects.effects import Effects
from polgp.irt import cross_validation, estimates
from polgp.irt.answer_codes import read_codes
from polgp.irt.answer_sheet import read_layout
from polgp.irt.display import methods_paragraph, plot_item, plot_people, summarise
from polgp.irt.responses import read_responses
from polgp.irt.scaling import RECORDS, Sampling, Scaling, fit_scale
from polgp.messages import warn
from polgp.output.arviz_draws import data_tree
from polgp.report import Report
from polgp.validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def irt(
    data: Any,
    *,
    person: str | None = None,
    item: str | Iterable[Any] | None = None,
    response: str | None = None,
    codes: Any = None,
    anchor: Any = None,
    kernel: str = "se",
    stretch: bool = True,
    draws: int = 320,
    chains: int = 4,
    n_jobs: int = 1,
    seed: int = 0,
    progress: bool | str = "auto",
) -> IRTResults:
    """Place people on one scale by their votes or answers, without assuming monotone items.

    P(yᵢⱼ = 1) = σ(fⱼ(θᵢ)), where each item's fⱼ is a straight line plus a Gaussian process
    (GPIRT: Duck-Mayr, Garnett and Montgomery 2020). Ordinal items are cumulative logits.
    Missing answers are assumed to say nothing of θ.

    Args:
        data: Wide, with a row for each person and a column for each item; or long, with a row for
            each answer. Answers are 0 and 1, booleans, words such as "Yea" and "Nay", the whole
            numbers of a scale, or ordered categoricals. It is copied, never changed.
        person: The column of people's labels. Wide data use their index without it.
        item: In long data, the column of items' labels. In wide data, a list of the columns that
            are items, if not all are.
        response: In long data, the column of answers.
        codes: What other answers mean: `"voteview"`; a mapping to scores, with `None` for no
            answer, such as `{"Yea": 1, "Nay": 0, "Absent": None}`; or a list from low to high.
        anchor: The label of a person on the positive side. Without it, those who give the higher
            answers are.
        kernel: `"se"`, `"matern52"`, `"matern32"`, or `"none"` for the two-parameter logistic
            model, or the graded response model of ordinal items.
        stretch: Whether to stretch each draw's scale at random, since bent curves hardly fix the
            people's spacing. This is no part of the published model. `False` gives the posterior
            as sampled, with the same ranks and narrower intervals, which cover too seldom.
            `kernel="none"` is never stretched.
        draws: MCMC draws in each chain, after warm-up.
        chains: MCMC chains.
        n_jobs: joblib workers for the chains. The draws do not depend on it.
        seed: For the chains.
        progress: `"auto"` shows a bar on stderr once the work has proved long.

    Raises:
        PolgpError: A `ValueError` that names the column or argument, and the remedy.
    """
    sampling = Sampling(kernel, draws, chains, n_jobs, seed, progress).checked()
    stretch = checks.flag("stretch", stretch)
    responses = read_responses(data, read_layout(person, item, response), read_codes(codes))
    scaling = fit_scale(responses, sampling, anchor, stretch)
    warn(scaling.doubts, stacklevel=2)
    return IRTResults(scaling)


class IRTResults:
    """Ideal points and item curves, from `polgp.irt`. It prints as its summary.

    In every draw the ideal points have mean 0 and standard deviation 1 over the people.
    """

    def __init__(self, scaling: Scaling) -> None:
        self._scaling = scaling

    @cached_property
    def _people(self) -> pd.DataFrame:
        return estimates.ideal_points(self._scaling)

    @cached_property
    def _items(self) -> pd.DataFrame:
        return estimates.items(self._scaling)

    @property
    def ideal_points(self) -> pd.DataFrame:
        """One row for each person who was not set aside, in the data's order.

        `estimate` and `std_error` are the posterior's mean and standard deviation, and `conf_low`
        and `conf_high` its central 95%. `rank` orders the estimates from 1, the lowest, and
        `rank_low` and `rank_high` hold 95% of the draws' ranks. `nobs` counts the person's answers.
        `r_hat` and `ess` judge the chains.
        """
        return self._people.copy()

    @property
    def items(self) -> pd.DataFrame:
        """One row for each item that was not set aside.

        `p_nonmonotone` is the probability that the curve both rises and falls by over 0.1 across
        the people's range; an ordinal item's curve is its mean category, scaled from 0 to 1.
        `intercept`, `slope` and `slope_std_error` describe the straight part of the log odds,
        which under `kernel="none"` is the whole. `categories` and `nobs` count the answers' kinds
        and the answers.
        """
        return self._items.copy()

    @property
    def draws(self) -> pd.DataFrame:
        """The posterior draws of the ideal points: a column for each person, chain after chain."""
        people = self._scaling.responses.people.index
        return pd.DataFrame(self._scaling.points.astype(float), columns=people)

    @property
    def set_aside(self) -> dict[str, list[Any]]:
        """The labels of the unanimous or unanswered `"items"`, and of the `"people"` who answered
        none of the others. A saved fit has `None` for each of those people."""
        responses = self._scaling.responses
        return {
            "people": responses.idle_people.tolist(),
            "items": responses.unanimous_items.tolist(),
        }

    @property
    def nobs(self) -> int:
        """The number of answers used."""
        return self._scaling.responses.count

    @property
    def converged(self) -> bool:
        """Whether every person has an R-hat of at most 1.05 and an effective sample of 100."""
        return self._scaling.converged

    def summary(self, most: int | None = 20) -> Report:
        """What was fitted, the people by rank, and the items likeliest to be nonmonotone.

        Args:
            most: How many people to list, half from each end. `None` lists them all.
        """
        count = len(self._people) if most is None else checks.whole("most", most, 2)
        return summarise(self._scaling, self._people, self._items, count)

    def methods(self, *, latex: bool = False) -> str:
        """A paragraph that says what was fitted, with its references, to edit into a paper.
        `latex=True` escapes it for a .tex file."""
        return methods_paragraph(self._scaling, checks.flag("latex", latex))

    def as_effects(self) -> Effects:
        """The ideal points with their joint uncertainty, as `table` and `pool` take them."""
        return estimates.as_effects(self._scaling)

    def predict(self, *, answer: Any = None) -> pd.DataFrame:
        """Posterior means for every person (down) and item (across), whether answered or not.

        A binary item has the probability of its higher answer, such as a yea. An ordinal one has
        its mean score, where words count as 0, 1, 2 and so on unless `codes` scores them.

        Args:
            answer: Give the probability of this answer instead, as the data have it; NaN for items
                that never had it.
        """
        return estimates.predictions(self._scaling, answer)

    def score(self, newdata: Any) -> float:
        """The mean log probability of further answers. Higher is better.

        Args:
            newdata: Answers of the same people to the same items, laid out and coded as the fitted
                data were. Missing ones are passed over.
        """
        return cross_validation.score(self._scaling, newdata)

    def cv(
        self, k: int = 5, *, n_jobs: int = 1, seed: int = 0, progress: bool | str = "auto"
    ) -> CrossValidation:
        """Cross-validation over single answers, for `polgp.compare`.

        Args:
            k: The number of folds. Each is fitted afresh, with two chains of half the draws, and
                of at least 50.
            n_jobs: joblib workers for the folds.
            seed: For dealing the answers into folds, and for their chains.
            progress: `"auto"` shows a bar on stderr once the work has proved long.
        """
        return cross_validation.cross_validate(self._scaling, k, n_jobs, seed, progress)

    def plot(
        self, by: Any = None, *, colors: Mapping[Any, Any] | None = None, ax: Axes | None = None
    ) -> Axes:
        """The people in order, with 95% intervals. They are named where there is room.

        Args:
            by: Groups such as parties: a column of the data, or a Series or dict by person.
            colors: A colour for each group, such as `{"D": "blue", "R": "red"}`.
            ax: Axes to draw on.
        """
        return plot_people(self._scaling, self._people, by, colors, ax)

    def plot_item(
        self,
        item: Any,
        by: Any = None,
        *,
        colors: Mapping[Any, Any] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The curve of the item with this label, its 95% band, and the answers. See `plot`."""
        return plot_item(self._scaling, self._people, item, by, colors, ax)

    def to_arviz(self) -> Any:
        """The draws of `theta` as ArviZ's `DataTree`, with each draw's total log likelihood as
        the sample statistic `log_likelihood`. It needs the extra `arviz`."""
        draws, people = self._scaling.draws, self._people.index
        groups = {
            "posterior": {"theta": self._scaling.points.astype(float).reshape(draws.theta.shape)},
            "sample_stats": {"log_likelihood": draws.log_likelihood.copy()},
        }
        coords = {"person": people.to_flat_index().to_numpy()}
        return data_tree(groups, coords=coords, dims={"theta": ["person"]})

    def save(self, path: str | PathLike[str], keep: str | Sequence[str] = ()) -> None:
        """Write the fit, with its answers and draws, to one file that `polgp.load` opens.

        Args:
            path: The file.
            keep: Columns that describe the people, such as the party that a plot's `by` will name;
                or `"all"`.
        """
        storage.save(self._scaling, path, RECORDS, keep)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()
