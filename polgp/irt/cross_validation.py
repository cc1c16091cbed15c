"""How well a fit predicts answers that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from polgp import checks
from polgp.arrays import Array, Indices
from polgp.errors import DataError
from polgp.inference.sampling.mcmc import chain_diagnostics
from polgp.irt.likelihood import MISSING
from polgp.irt.responses import read_new
from polgp.irt.scaling import Sampling, Scaling, sample_posterior
from polgp.messages import on_ideal_points, warn
from polgp.runtime import progress_bar
from polgp.validation import CrossValidation

_MOST_FOLDS = 100  # each takes a fit
_FOLD_CHAINS, _FEWEST_DRAWS = 2, 50  # two, so that R-hat compares separate chains
_HIGHEST_R_HAT = 1.2  # a fold's chains are short, and a mean of chances needs few draws


def score(scaling: Scaling, newdata: Any) -> float:
    categories, unscored = read_new(scaling.responses, newdata)
    given = categories != MISSING
    if not given.any():
        raise DataError("newdata has no answer of a person and to an item that the fit used.")
    if unscored:
        warn([on_ideal_points.answers_not_scored(unscored, unscored + given.sum())], stacklevel=3)
    return float(np.log(scaling.draws.chances(categories)[given]).mean())


def cross_validate(
    scaling: Scaling, k: Any, n_jobs: Any, seed: Any, progress: Any
) -> CrossValidation:
    from joblib import Parallel, delayed

    responses, categories = scaling.responses, scaling.responses.categories
    k = checks.whole("k", k, 2, min(_MOST_FOLDS, responses.count))
    asked = scaling.sampling._replace(n_jobs=n_jobs, seed=seed, progress=progress).checked()
    draws = max(asked.draws // 2, _FEWEST_DRAWS)
    sampling = asked._replace(draws=draws, chains=_FOLD_CHAINS, n_jobs=1, progress=False)
    people, items = given = np.nonzero(categories != MISSING)
    folds = np.full(categories.shape, -1)
    folds[given] = _dealt(items, categories[given], k, asked.seed)

    with progress_bar(progress, "Folds", range(k)) as bar:
        results = Parallel(asked.n_jobs)(
            delayed(_held_out)(categories, responses.sizes, folds == i, sampling) for i in bar
        )
    by_fold = np.argsort(folds[given], kind="stable")
    chances, predicted, r_hat = (
        np.concatenate(parts)[by_fold.argsort()] for parts in zip(*results, strict=True)
    )
    labels = [responses.people.index.to_flat_index()[people], responses.items[items]]
    columns = {
        "elpd": np.log(chances),
        "lpd": np.log(scaling.draws.chances(categories)[given]),
        "observed": categories[given].astype(float),
        "predicted": predicted,
        "weight": 1.0,
        "doubtful": r_hat > _HIGHEST_R_HAT,
        "fold": folds[given],
    }
    rows = pd.DataFrame(columns, pd.MultiIndex.from_arrays(labels, names=["person", "item"]))
    notes = [on_ideal_points.answers_left_out(_FOLD_CHAINS, draws)]
    if doubtful := int(rows["doubtful"].sum()):
        doubt = on_ideal_points.fold_chains_disagree(doubtful, _HIGHEST_R_HAT)
        notes.append(doubt)
        warn([doubt], stacklevel=3)
    kind = "binary" if responses.sizes.max() == 2 else "ordinal"
    outcome = responses.layout.response or "answers"
    return CrossValidation(
        on_ideal_points.folds_of_answers(k), outcome, kind, tuple(notes), rows, by_answer=True
    )


def _dealt(items: Indices, categories: Any, k: int, seed: int) -> Indices:
    """Each item's answers of each kind are spread evenly over the folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(items)), categories, items))
    return order.argsort() % k


def _held_out(
    categories: Any, sizes: Indices, hidden: Any, sampling: Sampling
) -> tuple[Array, Array, Array]:
    """For each hidden answer: its probability, the mean category, and its person's R-hat."""
    draws = sample_posterior(np.where(hidden, MISSING, categories), sizes, sampling)
    r_hat = chain_diagnostics(draws.theta)[0][hidden.nonzero()[0]]
    return draws.chances(categories)[hidden], draws.expected()[hidden], r_hat
