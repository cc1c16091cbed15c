"""The function that users call."""

import warnings
from collections.abc import Iterable
from typing import Any

from polgp.fitting import checks
from polgp.irt.coding import read_codes
from polgp.irt.fitting import Sampling, fit_scale
from polgp.irt.layout import read_layout
from polgp.irt.responses import read_responses
from polgp.irt.results import IRTResults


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
    for category, message in scaling.doubts:
        warnings.warn(message, category, stacklevel=2)
    return IRTResults(scaling)
