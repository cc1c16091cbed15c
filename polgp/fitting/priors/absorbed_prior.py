"""What absorbed effects change in a fit: its options, and the scale of its priors."""

import numpy as np

from polgp.arrays import Array
from polgp.design import Design
from polgp.errors import DataError, OptionError
from polgp.fitting.options import Options
from polgp.terms import Grouped

_FAMILIES = ("gaussian", "binomial", "fractional", "poisson", "negbinomial")
_FLAT = 100  # times the spread of f: the prior sd, where it cannot be taken as infinite


def check_absorbed(design: Design, options: Options) -> None:
    """Refuses the options that cannot be combined with absorbed effects."""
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
