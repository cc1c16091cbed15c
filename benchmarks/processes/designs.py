"""Simulated studies with a known effect, for each research design.

Those with an author's name follow a published simulation. Defaults were chosen on the `tune` ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval
from numpy.random import Generator
from scipy.linalg import toeplitz
from scipy.special import expit

Drawn = tuple[pd.DataFrame, float]  # with the true effect
CLUSTERS = 50


@dataclass(frozen=True)
class Process:
    """The data have an outcome y, a treatment d, and controls whose names begin with x."""

    design: str
    role: str  # "tune" or "confirm"
    draw: Callable[[Generator], Drawn]
    arguments: dict[str, Any] = field(default_factory=dict)
    peer: str = ""  # where it is not the design's usual one


def controls(x: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{j + 1}": column for j, column in enumerate(x.T)}


def correlated(rng: Generator, n: int, width: int, rho: float) -> np.ndarray:
    return rng.normal(size=(n, width)) @ np.linalg.cholesky(toeplitz(rho ** np.arange(width))).T


# Selection on observables. Each gives the controls, propensity, untreated mean and effect.


def linear_selection(rng: Generator, n: int) -> tuple:
    x = correlated(rng, n, 5, 0.3)
    return x, expit(0.5 * x[:, 0] - 0.4 * x[:, 1]), x @ [1, 0.5, 0.5, 0, 0], np.full(n, 0.5)


def curved_selection(rng: Generator, n: int) -> tuple:
    x = correlated(rng, n, 5, 0.3)
    a, b, c = x.T[:3]
    propensity = expit(0.7 * np.abs(a) - 0.6 + 0.6 * np.sin(2 * b) + 0.4 * np.tanh(a * c))
    return x, propensity, 0.6 * a**2 + np.sin(2 * b) + 0.6 * a * c, 0.5 + 0.5 * np.tanh(a + c)


def poor_overlap(rng: Generator, n: int) -> tuple:
    x = correlated(rng, n, 4, 0.3)
    a, b, c = x.T[:3]
    baseline = 2 * np.tanh(a) + 0.4 * b**2 + 0.5 * c
    return x, expit(-1 + 2 * a + b), baseline, 1 + 0.4 * np.tanh(b) + 0.2 * a


def binary_outcome(rng: Generator, n: int) -> tuple:
    x, propensity, baseline, effect = curved_selection(rng, n)
    return x, propensity, expit(baseline - 1), expit(baseline - 1 + effect) - expit(baseline - 1)


def kang_schafer(rng: Generator, n: int) -> tuple:
    """Kang and Schafer (2007), with an effect of 10. Only the transformed controls are seen."""
    z = rng.normal(size=(n, 4))
    a, b, c, d = z.T
    seen = [np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    propensity, baseline = expit(z @ [-1, 0.5, -0.25, -0.1]), 210 + z @ [27.4, 13.7, 13.7, 13.7]
    return np.column_stack(seen), propensity, baseline, np.full(n, 10.0)


def belloni(rng: Generator, n: int) -> tuple:
    """Belloni, Chernozhukov, Fernández-Val and Hansen (2017), with both R² at a half."""
    x, beta = correlated(rng, n, 20, 0.5), 1 / np.arange(1, 21) ** 2
    index = x @ beta / np.sqrt(beta @ toeplitz(0.5 ** np.arange(20)) @ beta)
    return x, expit(np.pi / np.sqrt(3) * index), np.zeros(n), 0.5 + index


def nie_wager_a(rng: Generator, n: int) -> tuple:
    """Nie and Wager (2021), setup A: hard nuisance functions."""
    x = rng.random((n, 6))
    wave, effect = np.sin(np.pi * x[:, 0] * x[:, 1]), (x[:, 0] + x[:, 1]) / 2
    middle = wave + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + 0.5 * x[:, 4]
    return x, np.clip(wave, 0.1, 0.9), middle - effect / 2, effect


def nie_wager_c(rng: Generator, n: int) -> tuple:
    """Setup C: an easy propensity, and strong confounding by a hard baseline."""
    x = rng.normal(size=(n, 6))
    middle = 2 * np.logaddexp(0, x[:, :3].sum(axis=1))
    return x, expit(-x[:, 1] - x[:, 2]), middle - 0.5, np.ones(n)


@cache
def population_effect(surfaces: Callable, estimand: str) -> float:
    _, e, _, effect = surfaces(np.random.default_rng(0), 1_000_000)
    return np.average(effect, weights={"ate": None, "att": e, "overlap": e * (1 - e)}[estimand])


def observational(surfaces: Callable, role: str, n: int = 1000, **arguments: Any) -> Process:
    def draw(rng: Generator) -> Drawn:
        x, propensity, baseline, effect = surfaces(rng, n)
        group, luck, noise = np.arange(n) % CLUSTERS, rng.random(n), rng.normal(size=n)
        if "groups" in arguments:  # a cluster's rows share much of their luck and of their errors
            luck = np.where(rng.random(n) < 0.6, rng.random(CLUSTERS)[group], luck)
            noise = 0.8 * noise + 0.6 * rng.normal(size=CLUSTERS)[group]
        d = (luck < propensity).astype(int)
        mean = baseline + d * effect
        y = (rng.random(n) < mean).astype(int) if "family" in arguments else mean + noise
        data = pd.DataFrame({"y": y, "d": d, "group": group, **controls(x)})
        return data, population_effect(surfaces, arguments.get("estimand", "ate"))

    return Process("ate", role, draw, arguments)


# Discontinuities in `score`, at zero.

LEE = [0.48, 1.27, 7.18, 20.21, 21.54, 7.33], [0.52, 0.84, -3.00, 7.99, -9.01, 3.56]
LUDWIG_MILLER = [3.71, 2.30, 3.28, 1.45, 0.23, 0.03], [0.26, 18.49, -54.81, 74.30, -45.02, 9.83]
LEE_BENT = [0.48, 1.27, -3.59, 14.147, 23.694, 10.995], [0.52, 0.84, -0.3, -2.397, -0.901, 3.56]
QUADRATIC = [0, 0, 3], [0, 0, 4]


def published_cutoff(polynomials: tuple, rng: Generator, n: int = 500) -> Drawn:
    """Imbens and Kalyanaraman (2012), and Calonico, Cattaneo and Titiunik (2014)."""
    below, above = polynomials
    score = 2 * rng.beta(2, 4, n) - 1
    mean = np.where(score < 0, polyval(score, below), polyval(score, above))
    data = pd.DataFrame({"y": mean + rng.normal(0, 0.1295, n), "score": score})
    return data, above[0] - below[0]


def own_cutoff(curve: Callable, rng: Generator, n: int = 1000, spread: float = 0.0) -> Drawn:
    score = rng.uniform(-1, 1, n)
    noise = 0.5 * np.exp(spread * (0.5 - np.abs(score))) * rng.normal(size=n)
    return pd.DataFrame({"y": curve(score) + 0.4 * (score >= 0) + noise, "score": score}), 0.4


def peaked_cutoff(curve: Callable, rng: Generator, n: int = 1300) -> Drawn:
    """As with margins of victory, most scores are near the cutoff and a few are very far."""
    score = 0.3 * rng.standard_t(4, n)
    y = curve(score) + 0.4 * (score >= 0) + rng.normal(0, 0.5, n)
    return pd.DataFrame({"y": y, "score": score}), 0.4


def discrete_cutoff(rng: Generator, n: int = 2000) -> Drawn:
    score = rng.integers(-15, 15, n)
    y = np.sin(score / 5) + 0.4 * (score >= 0) + rng.normal(0, 0.6, n)
    return pd.DataFrame({"y": y, "score": score}), 0.4


def tied_cutoff(rng: Generator, scores: int = 600) -> Drawn:
    """As where each election's margin is repeated for several of its winner's votes."""
    which = np.repeat(np.arange(scores), rng.integers(1, 8, scores))
    score, shared = rng.uniform(-1, 1, scores)[which], rng.normal(0, 0.4, scores)[which]
    y = np.sin(2 * score) + 0.4 * (score >= 0) + shared + rng.normal(0, 0.3, len(which))
    return pd.DataFrame({"y": y, "score": score}), 0.4


def fuzzy_cutoff(rng: Generator, n: int = 2000) -> Drawn:
    score, keenness = rng.normal(size=(2, n))
    d = (keenness + 0.4 * score + 1.6 * (score >= 0) > 0.8).astype(int)
    y = d + np.sin(1.5 * score) + 0.4 * keenness + rng.normal(0, 0.5, n)
    return pd.DataFrame({"y": y, "d": d, "score": score}), 1.0


def clustered_cutoff(rng: Generator, n: int = 1500) -> Drawn:
    group, x = np.arange(n) % CLUSTERS, rng.normal(size=(n, 2))
    score = 0.6 * rng.normal(size=CLUSTERS)[group] + 0.8 * rng.normal(size=n)
    noise = 0.4 * rng.normal(size=CLUSTERS)[group] + 0.4 * rng.normal(size=n)
    y = np.tanh(2 * score) + 0.4 * (score >= 0) + 0.5 * x[:, 0] + 0.3 * x[:, 1] ** 2 + noise
    return pd.DataFrame({"y": y, "score": score, "group": group, **controls(x)}), 0.4


def binary_cutoff(rng: Generator, n: int = 3000) -> Drawn:
    score = rng.normal(size=n)
    y = rng.random(n) < expit(-0.5 + np.tanh(1.5 * score) + 0.8 * (score >= 0))
    return pd.DataFrame({"y": y.astype(int), "score": score}), expit(0.3) - expit(-0.5)


# Panels of `unit` and `time`. Errors are (units, periods).


def serial(rng: Generator, shape: tuple[int, int], rho: float = 0.8) -> np.ndarray:
    return correlated(rng, *shape, rho)


def wandering(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return 0.4 * rng.normal(size=shape).cumsum(axis=1) + 0.3 * rng.normal(size=shape)


def drifting(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.normal(0, 0.2, (shape[0], 1)) * np.arange(shape[1]) + 0.5 * serial(rng, shape, 0.5)


def unequal(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.lognormal(0, 0.6, (shape[0], 1)) * serial(rng, shape, 0.6)


def common_shocks(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Two series that every unit follows to its own degree."""
    factors = serial(rng, (2, shape[1]), 0.7)
    return 1.5 * rng.random((shape[0], 2)) @ factors + 0.3 * rng.normal(size=shape)


def long_form(untreated: np.ndarray, effect: np.ndarray, start: np.ndarray, **more: Any) -> Drawn:
    unit, time = np.indices(untreated.shape)
    d = time >= start[:, None]
    columns = {"unit": unit, "time": time, "d": d.astype(int), "y": untreated + d * effect, **more}
    data = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return data, float(effect[d].mean())


def panel(
    errors: Callable,
    rng: Generator,
    shape: tuple[int, int] = (50, 16),
    treated: int = 25,
    starts: tuple[int, int] = (6, 14),
    growth: float = 0.3,
    selected: bool = False,
) -> Drawn:
    """`selected`: the units that adopt tend to be those whose errors rise fastest."""
    noise, start = errors(rng, shape), np.full(shape[0], np.inf)
    if selected:
        rise = np.polyfit(np.arange(shape[1]), noise.T, 1)[0]
        noise = noise[np.argsort(-rise - rise.std() * rng.normal(size=shape[0]))]
    start[:treated] = rng.integers(*starts, treated)
    levels = rng.normal(size=(shape[0], 1)) + np.isfinite(start)[:, None]
    effect = 1 + growth * np.maximum(np.arange(shape[1]) - start[:, None], 0)
    return long_form(levels + rng.normal(size=shape[1]).cumsum() + noise, effect, start)


def unbalanced_panel(rng: Generator) -> Drawn:
    """With a curved control that moves with the treatment, and a fifth of the rows missing."""
    data = panel(unequal, rng, growth=0.0)[0]
    data["x1"] = rng.normal(size=len(data)) + 0.3 * data.d
    data["y"] += 0.5 * data.x1 + 0.3 * data.x1**2
    return data[rng.random(len(data)) < 0.8], 1.0


def clustered_panel(rng: Generator) -> Drawn:
    """Four units in each of 40 clusters, which adopt together and share half their errors."""
    data, effect = panel(serial, rng, (40, 12), 20, (4, 10))
    parts = [data.assign(group=data.unit, unit=4 * data.unit + k) for k in range(4)]
    data = pd.concat([p.assign(y=p.y + serial(rng, (40, 12)).ravel()) for p in parts])
    return data.reset_index(drop=True), effect


def trait_panel(rng: Generator, units: int = 60, treated: int = 30, bend: float = 0.0) -> Drawn:
    """A fixed trait drives both adoption and the trend, which is no straight line."""
    trait, time = rng.normal(size=units), np.arange(12)
    trait = trait[np.argsort(-trait - rng.normal(size=units))]
    start = np.where(np.arange(units) < treated, rng.integers(5, 10, units), np.inf)
    trends = (trait + bend * trait**2)[:, None] * (0.03 * time**2 + 0.3 * np.sin(time))
    untreated = rng.normal(size=(units, 1)) + trends + 0.7 * serial(rng, trends.shape, 0.5)
    fixed = np.broadcast_to(trait[:, None], trends.shape)
    return long_form(untreated, np.full(trends.shape, 2.0), start, x1=fixed)


def count_panel(
    rng: Generator, treated: int = 20, typical: float = 5.0, ratio: float = 1.0, sd: float = 0.2
) -> Drawn:
    """Counts that grow in proportion, in units of which the treated are the larger. `sd` is that
    of persistent errors in the log mean."""
    shape, is_treated = (50, 12), np.arange(50) < treated
    start = np.where(is_treated, rng.integers(5, 10, 50), np.inf)
    levels = np.log(typical) + rng.normal(0, 0.7, 50) + 0.7 * is_treated
    mean = np.exp(levels[:, None] + 0.08 * np.arange(12) + sd * serial(rng, shape, 0.6))
    untreated = rng.poisson(mean)
    kept = rng.binomial(untreated, min(ratio, 1)) + rng.poisson(max(ratio - 1, 0) * mean)
    return long_form(untreated, kept - untreated, start)


def borusyak(rng: Generator, rho: float = 0.5) -> Drawn:
    """Borusyak, Jaravel and Spiess (2024): 250 units, six periods, an effect of 1, 2, 3, ..."""
    start, time = rng.integers(1, 7, 250), np.arange(6)
    untreated = -start[:, None] + 3 * time + serial(rng, (250, 6), rho)
    return long_form(untreated, time - start[:, None] + 1.0, start)


def xu(rng: Generator, treated: int = 5) -> Drawn:
    """Xu (2017): two factors whose loadings differ among the treated, and two controls."""
    n, periods = 45 + treated, 30
    is_treated = np.arange(n) < treated
    loadings = np.sqrt(3) * (rng.uniform(-1, 1, (n, 3)) + 0.4 * is_treated[:, None])
    factors = rng.normal(size=(3, periods))
    shared = loadings[:, :2] @ factors[:2]
    x = 1 + shared + loadings[:, :2].sum(axis=1)[:, None] + factors[:2].sum(axis=0)
    x1, x2 = x + rng.normal(size=(2, n, periods))
    untreated = x1 + 3 * x2 + shared + loadings[:, 2:] + factors[2] + rng.normal(size=(n, periods))
    effect = np.arange(periods) - 19.0 + rng.normal(size=(n, periods))
    return long_form(untreated + 5, effect, np.where(is_treated, 20, np.inf), x1=x1, x2=x2)


def ferman_pinto(rng: Generator) -> Drawn:
    """Ferman and Pinto (2021): twenty units in ten pairs, each pair with an AR(1) factor."""
    shape = 20, 30
    untreated = serial(rng, (10, 30), 0.5).repeat(2, axis=0) + rng.normal(size=30)
    untreated += np.sqrt(0.5) * rng.normal(size=shape)
    return long_form(untreated, np.ones(shape), np.r_[20, np.full(19, np.inf)])


def one_series(errors: Callable, rng: Generator) -> Drawn:
    time = np.arange(96)[None]
    return long_form(0.03 * time + errors(rng, (1, 96)), np.ones((1, 96)), np.array([84]))


# Instruments, whose names begin with z.


def instrumented(
    rng: Generator, strength: float, n: int = 1000, count: int = 1, bend: float = 1.0, **how: bool
) -> Drawn:
    """`strength` is about the first stage's F."""
    x, group = correlated(rng, n, 5, 0.3), np.arange(n) % CLUSTERS
    a, b, c = x.T[:3]
    confounding = 0.5 * a + bend * (0.5 * a**2 + np.sin(2 * b) + 0.5 * a * c)
    shocks = rng.normal(size=(n, count + 2))
    if how.get("clustered"):
        shocks = 0.8 * shocks + 0.6 * rng.normal(size=(CLUSTERS, count + 2))[group]
    own, (u, v) = shocks[:, :count], shocks[:, count:].T
    z = 0.5 * confounding[:, None] + own
    d = np.sqrt(strength / n) * own.sum(axis=1) + 0.5 * confounding + b + 0.6 * u + 0.8 * v
    if how.get("binary"):
        z = (z > 0).astype(int)
        d = (1.2 * z[:, 0] + 0.4 * confounding + 0.6 * u + 0.8 * v > 0.8).astype(int)
    instruments = {f"z{j + 1}": column for j, column in enumerate(z.T)}
    y = 0.5 * d + confounding - c + u * (1 if how.get("clustered") else np.exp(0.2 * b))
    return pd.DataFrame({"y": y, "d": d, "group": group, **instruments, **controls(x)}), 0.5


def judges(rng: Generator, count: int = 40, n: int = 1200, spread: float = 0.45) -> Drawn:
    """Judges with unequal caseloads, each in one of eight courts."""
    judge = rng.choice(count, n, p=rng.dirichlet(np.full(count, 4)))
    court, (x, u, v) = judge % 8, rng.normal(size=(3, n))
    lenience = rng.normal(0, spread, count)[judge] + 0.2 * (court - 3.5)
    d = (lenience + 0.3 * x + 0.8 * u + 0.6 * v > 0).astype(int)
    columns = {"z1": pd.Categorical(judge), "x1": x, "x2": pd.Categorical(court)}
    return pd.DataFrame({"y": 0.5 * d + x + 0.3 * court + u, "d": d, **columns}), 0.5


def chernozhukov(rng: Generator, n: int = 500) -> Drawn:
    """Chernozhukov, Hansen and Spindler (2015), with twenty controls and one instrument."""
    x, u = correlated(rng, n, 20, 0.5), correlated(rng, n, 2, 0.6)
    index, z = x @ (1 / np.arange(1, 21) ** 2), x[:, 0] + rng.normal(0, 0.5, n)
    d = index + z + u[:, 0]
    return pd.DataFrame({"y": d + index + u[:, 1], "d": d, "z1": z, **controls(x)}), 1.0


def _rd(role: str, draw: Callable, *first: Any, **settings: Any) -> Process:
    return Process("rd", role, partial(draw, *first, **settings))


def _did(role: str, errors: Callable, **settings: Any) -> Process:
    return Process("did", role, partial(panel, errors, **settings))


def _single(role: str, errors: Callable) -> Process:
    draw = partial(panel, errors, shape=(30, 30), treated=1, starts=(22, 23))
    return Process("did", role, draw, peer="synthetic control")


def _series(role: str, errors: Callable) -> Process:
    arguments = {"panel": (None, "time")}
    return Process("did", role, partial(one_series, errors), arguments, "segmented regression")


def _counts(**settings: Any) -> Process:
    return Process("did", "confirm", partial(count_panel, **settings), {"family": "poisson"})


def _iv(role: str, strength: float, **settings: Any) -> Process:
    arguments = {"groups": "group"} if settings.get("clustered") else {}
    draw = partial(instrumented, strength=strength, **settings)
    return Process("iv", role, draw, arguments)


PROCESSES = {
    "ate_linear": observational(linear_selection, "tune"),
    "ate_curved": observational(curved_selection, "tune"),
    "ate_poor_overlap": observational(poor_overlap, "tune"),
    "ate_poor_overlap_att": observational(poor_overlap, "tune", estimand="att"),
    "ate_binary": observational(binary_outcome, "confirm", family="binomial"),
    "ate_clustered": observational(curved_selection, "confirm", groups="group"),
    "ate_overlap_weights": observational(poor_overlap, "confirm", estimand="overlap"),
    "ate_kang_schafer": observational(kang_schafer, "confirm"),
    "ate_belloni": observational(belloni, "confirm", 500),
    "ate_nie_wager_a": observational(nie_wager_a, "confirm", 500),
    "ate_nie_wager_c": observational(nie_wager_c, "confirm", 500),
    "rd_linear": _rd("tune", own_cutoff, lambda s: 0.8 * s),
    "rd_steep_at_cutoff": _rd("tune", own_cutoff, lambda s: np.tanh(5 * s)),
    "rd_bend_on_one_side": _rd("tune", own_cutoff, lambda s: np.exp(-6 * np.maximum(s, 0))),
    "rd_faint_bend": _rd("tune", own_cutoff, lambda s: 0.3 * np.tanh(5 * s) + 0.3 * s),
    "rd_waves": _rd("tune", own_cutoff, lambda s: 0.5 * np.sin(7 * s), spread=1.0),
    "rd_long_tails": _rd("tune", peaked_cutoff, lambda s: 1.5 * np.tanh(s)),
    "rd_long_tails_steep": _rd("tune", peaked_cutoff, lambda s: 0.6 * np.tanh(6 * s)),
    "rd_lee": _rd("tune", published_cutoff, LEE),
    "rd_ludwig_miller": _rd("tune", published_cutoff, LUDWIG_MILLER),
    "rd_lee_bent": _rd("confirm", published_cutoff, LEE_BENT),
    "rd_quadratic": _rd("confirm", published_cutoff, QUADRATIC),
    "rd_lee_large": _rd("confirm", published_cutoff, LEE, n=5000),
    "rd_sharp_bend": _rd("confirm", own_cutoff, lambda s: np.tanh(10 * s)),
    "rd_shared_errors": _rd("confirm", tied_cutoff),
    "rd_discrete": _rd("confirm", discrete_cutoff),
    "rd_fuzzy": Process("rd", "confirm", fuzzy_cutoff, {"treatment": "d"}),
    "rd_clustered": Process("rd", "confirm", clustered_cutoff, {"groups": "group"}),
    "rd_binary": Process("rd", "confirm", binary_cutoff, {"family": "binomial"}),
    "did_independent": _did("tune", partial(serial, rho=0.0), growth=0.0),
    "did_serial": _did("tune", serial),
    "did_wandering": _did("tune", wandering),
    "did_drifting": _did("tune", drifting),
    "did_drift_selected": _did("tune", drifting, selected=True),
    "did_few_treated": _did("confirm", unequal, treated=4),
    "did_unbalanced": Process("did", "confirm", unbalanced_panel),
    "did_clustered": Process("did", "confirm", clustered_panel, {"groups": "group"}),
    "did_borusyak": Process("did", "confirm", borusyak),
    "did_xu": Process("did", "confirm", xu),
    "did_trait": Process("did", "confirm", trait_panel),
    "did_trait_few_treated": Process("did", "confirm", partial(trait_panel, treated=3)),
    "did_trait_curved": Process("did", "confirm", partial(trait_panel, bend=0.3)),
    "did_counts": _counts(),
    "did_counts_halved": _counts(ratio=0.5),
    "did_counts_rare": _counts(typical=0.2),
    "did_counts_large": _counts(typical=200),
    "did_counts_one_treated": _counts(treated=1),
    "did_single_serial": _single("tune", serial),
    "did_single_shocks": _single("tune", common_shocks),
    "did_single_unequal": _single("tune", unequal),
    "did_single_drifting": _single("confirm", drifting),
    "did_single_wandering": _single("confirm", wandering),
    "did_ferman_pinto": Process("did", "confirm", ferman_pinto, peer="synthetic control"),
    "did_one_series": _series("tune", partial(serial, rho=0.6)),
    "did_one_series_wandering": _series("tune", wandering),
    "iv_linear": _iv("tune", 100, bend=0.0),
    "iv_curved": _iv("tune", 100),
    "iv_weak": _iv("confirm", 4),
    "iv_three_weak": _iv("confirm", 3, count=3),
    "iv_thirty": _iv("confirm", 10, count=30, bend=0.0),
    "iv_fifty_weak": _iv("confirm", 1, count=50, bend=0.0),
    "iv_ten_clustered": _iv("confirm", 20, count=10, bend=0.0, clustered=True),
    "iv_judges": Process("iv", "confirm", judges),
    "iv_binary": _iv("confirm", 100, binary=True),
    "iv_clustered": _iv("confirm", 400, clustered=True),
    "iv_chernozhukov": Process("iv", "confirm", chernozhukov),
}
