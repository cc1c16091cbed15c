"""Where the search for a user's curve starts, and whether its parameters can be told apart."""

import numpy as np

from polgp.arrays import Array
from polgp.design.user_curve import Curve
from polgp.errors import FormulaError, OptionError
from polgp.families import Likelihood, Outcomes
from polgp.families.nonlinear import Nonlinear, curve_slopes
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.laplace import LEAST_PRECISION
from polgp.inference.latent.stacking import Stacking
from polgp.wording import count_rows, listing

_SAMPLE = 5_000  # rows: the constants are only where the search starts
_FLAT = 1e-7  # of η's spread: how little it may move when a parameter doubles
# An eigenvalue of the scaled information that numerical slopes cannot tell from 0.
_SINGULAR = 1e-11


def nonlinear_family(
    base: Likelihood, curve: Curve, outcomes: Outcomes, known: Array, start: dict[str, float]
) -> tuple[Nonlinear, float]:
    """With the parameters that fit best as constants, and the residuals' spread there."""
    from scipy.optimize import least_squares

    first = np.array([float(start.get(name, 0.0)) for name in curve.parameters])
    shown = ", ".join(f"{name!r}: {v:g}" for name, v in zip(curve.parameters, first, strict=True))

    def arguments(values: Array, rows: Array = known) -> Array:
        return np.hstack([np.tile(values, (len(rows), 1)), rows])

    if bad := np.count_nonzero(~np.isfinite(curve(arguments(first)))):
        raise OptionError(
            f"At start={{{shown}}} the curve is not finite in {count_rows(bad)}. Give values at "
            "which it can be computed, and drop any rows where it never can."
        )
    curve.check_row_wise(arguments(first) + 1e-3 * np.sin(np.arange(len(known)))[:, None])
    some = np.lexsort([outcomes.observed, *known.T])[:: -(-len(known) // _SAMPLE)]
    y, spread = outcomes.observed[some], base.latent_scale(outcomes, 0 * outcomes.y).spread

    def residuals(values: Array) -> Array:
        return (base.link.inverse(curve(arguments(values, known[some]))) - y) / (y.std() or 1)

    with np.errstate(all="ignore"):
        try:
            centres = least_squares(residuals, first, x_scale="jac", ftol=1e-5).x
        except (ValueError, np.linalg.LinAlgError):  # its slopes overflow there
            centres = np.full_like(first, np.nan)
        at = arguments(centres, known[some])
        sizes = np.where(np.abs(at) > 1e-8, np.abs(at), 1.0)
        pace = np.sqrt((curve_slopes(curve, at, sizes, len(first)) ** 2).mean(axis=0))
    flat = ~(np.isfinite(pace) & (pace * np.maximum(sizes[0, : len(first)], 1) > _FLAT * spread))
    if flat.any() or not np.isfinite(curve(arguments(centres))).all():
        names = [name for name, is_flat in zip(curve.parameters, flat, strict=True) if is_flat]
        raise OptionError(
            f"From start={{{shown}}} the search ends where the curve is flat or undefined in "
            f"{listing(names or curve.parameters)}. Give a start= nearer to the data, or remove a "
            "parameter that the curve does not depend on."
        )
    spreads = np.append(spread / pace, np.where(known.std(axis=0) > 0, known.std(axis=0), 1.0))
    family = Nonlinear(base.link, base=base, curve=curve, centres=centres, spreads=spreads)
    return family, max(float(residuals(centres).std() * y.std()), 1e-4 * spread)


def check_identified(fit: Conditional, stacking: Stacking) -> None:
    """Whether the data bear on every combination of the trends' coefficients."""
    H = fit.model.rows.H
    floor = 2 * LEAST_PRECISION * fit.model.collapse(fit.model.weights)
    gram = H.T * np.where(fit.solver.precision > floor, fit.solver.precision, 0) @ H
    size = np.sqrt(gram.diagonal()) + 1e-300
    values, vectors = np.linalg.eigh(gram / size / size[:, None])
    involved = np.abs(vectors[:, values < _SINGULAR]).max(axis=1, initial=0) > 1e-3
    if names := [stacking.names[k] for k in np.unique(stacking.of_column[involved])]:
        raise FormulaError(
            f"The data cannot identify {listing(names)}: other values give the same curve in every "
            "row. Merge parameters that only act together, replace one by a number, or take a "
            "term that they share out of one's formula."
        )
