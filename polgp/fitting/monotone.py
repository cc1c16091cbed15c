"""What `monotone=` does to a fit: it holds slopes to their sign, at rows across the data."""

import numpy as np
import pandas as pd

from polgp.design import Design
from polgp.diagnostics.fit.constraint import constraint_doubts
from polgp.errors import OptionError
from polgp.fitting.functionals import has_slope, slope_rows
from polgp.fitting.model.specification import Specification
from polgp.fitting.row_samples import sample_frame
from polgp.inference.latent.model import Model
from polgp.inference.latent.stacked import parts_of
from polgp.inference.posterior.posterior import Posterior
from polgp.inference.posterior.shape_constraints import constrain_posterior
from polgp.inference.search.optimiser import Tick
from polgp.messages import Doubt
from polgp.terms.basis import Rows
from polgp.wording import suggest

# Rows whose curves are held, and the slopes on all of them. More close gaps, and slow every round.
_MONOTONE_ROWS, _MONOTONE_SLOPES = 250, 6_000


def monotone_terms(design: Design, model: Model, monotone: dict[str, str]) -> list[int]:
    """The terms whose slopes are constrained."""
    for name in monotone:
        if name not in design.variables:
            hint = suggest(name, design.variables, "variables")
            raise OptionError(f"{name!r} (in monotone) is not a variable of the formula. {hint}")
        if not has_slope(design, model, name) or design.variables[name].role != "predictor":
            raise OptionError(
                f"monotone= constrains a slope, and {name!r} has none. It needs a continuous "
                "predictor with no steps, and a kernel other than 'exponential'."
            )
    touched = {j for j, i in enumerate(design.inputs) if set(i.variables) & set(monotone)}
    return [term for term, kernel in enumerate(model.kernels) if touched & set(kernel.columns)]


def constrain(
    spec: Specification, posterior: Posterior, tick: Tick
) -> tuple[Posterior, list[Doubt]]:
    """The posterior within `monotone=`, and doubts about that constraint."""
    if not spec.options.monotone:
        return posterior, []
    design, model, parts = spec.frame.observed, spec.model, []
    for k, latent in enumerate(spec.latents):
        if latent.options.monotone:
            parts.append(
                _of_function(model, k, _rising_rows(design, model, latent.options.monotone))
            )
    posterior, verdict = constrain_posterior(posterior, Rows.stack(parts), tick)
    return posterior, constraint_doubts(verdict)


def _of_function(model: Model, k: int, rows: Rows) -> Rows:
    """As functionals of the k-th function, as users see it."""
    if model.stacking is None:
        return rows
    family, stacking = parts_of(model)
    return stacking.mixed(rows, np.eye(stacking.size)[k, None] - family.centred / stacking.size)


def _rising_rows(design: Design, model: Model, monotone: dict[str, str]) -> Rows:
    """Slopes that must be positive: at rows of the data, and across the range for each of them."""
    parts = []
    for name, direction in monotone.items():
        observed = design.frame[name].to_numpy()
        others = design.assign(sample_frame(design, model, _MONOTONE_ROWS), name, observed[:1])
        others = others.drop_duplicates()
        steps = min(_MONOTONE_SLOPES // len(others), 200)
        # Staggered by the golden ratio, so that between them the rows visit the whole range.
        shift = (np.arange(len(others)) * 0.618 % 1)[:, None]
        grid = np.clip((np.arange(-1, steps + 1) + shift) / steps, 0, 1).ravel()
        crossed = others.iloc[np.repeat(np.arange(len(others)), steps + 2)]
        crossed = design.assign(crossed, name, observed.min() + grid * np.ptp(observed))
        frame = pd.concat([crossed, sample_frame(design, model, 2_000)], ignore_index=True)
        frame = frame.drop_duplicates().reset_index(drop=True)
        slope, sign = design.derivative(frame, name), 1 if direction == "increasing" else -1
        signed = type(slope)(sign * slope.X, sign * slope.H, slope.offset)
        parts.append(slope_rows(design.encode(frame), signed))
    return Rows.stack(parts)
