"""Maximum likelihood, which is what `kernel="none"` means: a trend whose prior has no say.

A continuous outcome's usual prior is that wide already.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from polgp.arrays import Array
from polgp.design import Design
from polgp.families import FAMILIES
from polgp.families.several import Several
from polgp.fitting.fitted import Fitted
from polgp.fitting.maximum_likelihood.cox import with_cox_errors
from polgp.fitting.maximum_likelihood.separation import separated_directions, with_separation
from polgp.fitting.options import Options
from polgp.inference.latent.conditional import Conditional
from polgp.inference.latent.evidence import Evidence
from polgp.inference.latent.model import Model
from polgp.inference.latent.space import Space
from polgp.inference.latent.stacked import joint_mode, latent_of
from polgp.inference.posterior.arguments import source_of
from polgp.terms.basis import Trend

# Times the usual prior sd: this over the root of the cases, within limits. With more, the prior's
# precision would be lost in the rounding of the data's.
_WIDENING, _WIDENING_LIMITS = 4e4, (40, 400)
_NO_SAY = 1e-4  # the prior's share of a precision. It moves an estimate by this times its z
_FURTHER, _MOST_FITS = 100, 3
_CLOSE = 1e-4  # nats


def is_textbook(design: Design, options: Options) -> bool:
    """Not where the call asks for a prior, a constraint or more of the posterior than its mode."""
    family = FAMILIES[options.family]
    # Of coupled functions, only categories' odds have a test of separation.
    is_glm = not options.coupled_by or (issubclass(family, Several) and family.centred)
    return (
        options.kernel == "none"
        and is_glm
        and options.family not in ("gaussian", "student_t")
        and options.method in ("map", "ml")
        and options.latent == "laplace"
        and options.beta_prior is None
        and not (design.learned_terms or options.monotone)
    )


def maximum_likelihood(fit: Callable[[Model], Fitted], usual: Model, options: Options) -> Fitted:
    """A direction in which the prior keeps a say is separated, or else has a long way to go, as
    beside an outlying predictor. So the prior is widened there, until it is plain which."""
    model, hidden = _flat(usual, options)
    for turn in range(1, _MOST_FITS + 1):
        fitted = fit(model)
        mode, root = fitted.posterior.mode, model.trend.root[:, hidden:]
        shares, directions = np.linalg.eigh(mode.solver.covariance[hidden:, hidden:])
        loose = directions[:, shares > _NO_SAY]
        separated = separated_directions(mode, root) if loose.size or turn > 1 else loose
        left, sizes, _ = np.linalg.svd(loose - separated @ (separated.T @ loose), False)
        undecided = left[:, sizes > 0.5]
        if turn == _MOST_FITS or not undecided.size:
            break
        wider = root @ np.hstack([null_space(undecided.T), _FURTHER * undecided])
        wider = np.hstack([model.trend.root[:, :hidden], wider])
        model = replace(model, trend=Trend(model.trend.mean, wider))
    evidence = _usual_evidence(mode, usual.trend, turn == 1 and not loose.size)
    posterior = replace(fitted.posterior, log_evidence=evidence)
    fitted = replace(fitted, posterior=posterior)
    fitted = with_separation(fitted, root @ np.hstack([separated, undecided]))
    return with_cox_errors(fitted)


def _flat(model: Model, options: Options) -> tuple[Model, int]:
    """Returns also how many of the trend's weights, the first, the data can say nothing of."""
    outcomes, root = model.outcomes, model.trend.root
    cases = outcomes.y if model.family.outcome in ("count", "duration") else outcomes.trials
    total = model.weights.sum() if cases is None else model.weights @ cases
    widening = np.clip(_WIDENING / np.sqrt(total), *_WIDENING_LIMITS)
    hidden = _hidden_directions(model)
    free = null_space(hidden.T) if hidden.size else np.eye(len(root))
    return (
        replace(
            model,
            trend=Trend(model.trend.mean, root @ np.hstack([hidden, widening * free])),
            space=Space(model.space.parameters, model.space.use_prior and bool(options.priors)),
            flat=True,
        ),
        hidden.shape[1],
    )


def _hidden_directions(model: Model) -> Array:
    """The intercept beside absorbed effects, and what all of a multinomial's functions share."""
    root = model.trend.root
    if model.absorbed:
        level = np.linalg.solve(root, np.eye(len(root), 1))
        return level / np.linalg.norm(level)
    if model.stacking:
        count = model.stacking.size
        return np.tile(np.eye(len(root) // count), (count, 1)) / np.sqrt(count)
    return root[:, :0]


def _usual_evidence(mode: Conditional, trend: Trend, near: bool) -> float:
    """A flat prior has no marginal likelihood. Under the usual one it compares with a kernel's.
    `near`: whether this mode is a good start."""
    model = replace(source_of(mode.model).tempered(1.0), trend=trend, flat=False)
    start = mode.solution.latent if near else None
    if model.stacking:
        mode = joint_mode(model, (), mode.theta, latent_of(mode) if near else None, _CLOSE)[0]
        model, start = mode.model, mode.solution.latent
    layout = model.layout(mode.layout.representations)
    return Evidence(model, layout, start)(mode.theta, _CLOSE).evidence
