"""What absorbed effects change in a fit: its options, the scale of its priors, and its doubts."""

import numpy as np

from polgp.arrays import Array
from polgp.design import Design
from polgp.errors import DataError, OptionError
from polgp.fitting.options import Options
from polgp.latent.model import Model
from polgp.terms import Grouped

_FAMILIES = ("gaussian", "binomial", "fractional", "poisson", "negbinomial")
_FLAT = 100  # times the spread of f: the prior sd, where it cannot be taken as infinite
_NOTABLE_BIAS, _SERIOUS_BIAS = 0.02, 0.1  # as shares of a coefficient


def check_absorbed(design: Design, options: Options) -> None:
    if design.absorbed is None:
        return
    gaussian = options.family == "gaussian"
    in_use = {
        f"family={options.family!r}": options.family not in _FAMILIES,
        "noise=": options.noise is not None,
        "strata=, fpc= or replicates=": options.is_survey,
        f"latent={options.latent!r}": options.latent != "laplace" and not gaussian,
        f"method='mcmc' for family={options.family!r}": options.method == "mcmc" and not gaussian,
    }
    if refused := [name for name, used in in_use.items() if used]:
        raise OptionError(
            f"Absorbed effects ({design.absorbed.label}) cannot be combined with {refused[0]}. "
            "Write C(g) for up to 1,000 levels, or (1 | g) for random intercepts."
        )


def flat_terms(design: Design, spread: float) -> list[Grouped]:
    groups = [term.group for term in design.terms[len(design.learned_terms) :]]
    return [Grouped(g, np.array([_FLAT * spread]), learned=False) for g in groups if g is not None]


def within_spreads(design: Design, y: Array, spread: float) -> tuple[float, float]:
    """The standard deviation of what the effects leave of y, and of what the trend then leaves."""
    absorbed, H = design.absorbed, design.encoded.H
    assert absorbed is not None
    left = absorbed.indicators.fit((y - y.mean())[:, None])[1][:, 0]
    if left.std() < 1e-9 * spread:
        assert design.response is not None
        raise DataError(
            f"The absorbed effects of {absorbed.label} determine {design.response.name!r}, so none "
            "of its variation is left. Absorb a coarser grouping."
        )
    free = len(y) - absorbed.indicators.rank
    sd = np.sqrt(absorbed.within.diagonal())[1:] + 1e-300
    pull = (left @ H - left.sum() * H[0])[1:] / sd
    explained = pull @ np.linalg.lstsq(absorbed.within[1:, 1:] / sd / sd[:, None], pull)[0] / len(y)
    within = max(float(np.sqrt(left @ left / max(free, 1))), 1e-6 * spread)
    noise = np.sqrt(max(left @ left - explained, 0) / max(free - len(sd), 1))
    return within, max(float(noise), 1e-4 * within)


def short_panel_remarks(design: Design, model: Model) -> tuple[list[str], list[str]]:
    """Warnings, and notes, on the incidental-parameter bias of a binary model."""
    if design.absorbed is None or model.family.outcome != "binary":
        return [], []
    trials = 1.0 if model.outcomes.trials is None else model.outcomes.trials
    each = np.broadcast_to(trials * model.outcomes.copies, len(model.offset)).sum()
    each /= design.absorbed.indicators.rank
    bias = 1 / max(each - 1, 1)
    message = (
        f"There are only {each:,.1f} binary outcomes for each absorbed level, so coefficients "
        f"are too large by roughly {bias:.0%}, and average effects by somewhat less. Intervals do "
        "not allow for it. A linear probability model (family='gaussian') has no such bias."
    )
    if bias > _SERIOUS_BIAS:
        return [message], []
    return [], [message] * bool(bias > _NOTABLE_BIAS)
