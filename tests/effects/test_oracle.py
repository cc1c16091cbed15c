"""With the hyperparameters fixed, every public number must be the dense textbook GP's."""

from functools import cache
from itertools import cycle, product

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import DenseGP, average, difference, minus, same, slope, stationary
from scipy import stats
from surveys import survey

from polgp import gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.ExtrapolationWarning")

DATA, NEW = survey(45), survey(12, seed=1).set_axis(list("mlkjihgfedcb"))
FAMILIES = {
    "identity": ("gaussian", "y"),
    "logit": ("binomial", "vote"),
    "probit": ("binomial", "vote"),
    "log": ("poisson", "count"),
}
NUMERIC, LEVELS = {"log(x)": 0.6, "z": 1.7}, {"d": 1.4, "party": 2.1}
SIGMA_F, SIGMA_Y, TAU = 0.9, 0.55, 0.15


def columns(*expressions):
    """A trend, from pandas expressions."""

    def trend(rows):
        parts = [np.ones(len(rows)) if e == "1" else oracle.values(rows, e) for e in expressions]
        return np.reshape(parts, (len(parts), len(rows))).T.astype(float)

    return trend


TRENDS = {
    "linear": columns("1", "log(x)", "z", "d", "party == 'b'", "party == 'c'", "z * d"),
    "constant": columns("1"),
    "zero": columns(),
}


def fit_both(right, fixed, trend, covariance, link="identity", offset=None, inner=None, **options):
    family, outcome = FAMILIES[link]
    fixed = fixed | ({"sigma_y": SIGMA_Y} if link == "identity" else {})
    options = {"kernel": "se", "approx": "exact", "interactions": 0} | options
    if options.get("mean") != "zero":
        options["beta_prior"] = (0.1, 0.8)
    fit = gp(
        f"{outcome} ~ {right}",
        DATA,
        family,
        link=link,
        hyperparameters=fixed,
        cov_type="posterior",
        **options,
    )
    assert set(fit.hyperparameters.index) == set(fixed)
    weights = DATA.w * DATA.w.sum() / (DATA.w**2).sum() if "weights" in options else 1
    extras = {"sigma": SIGMA_Y, "offset": offset, "weights": np.asarray(weights), "inner": inner}
    return fit, DenseGP(DATA, DATA[outcome], trend, covariance, 0.1, 0.8, link=link, **extras)


@cache
def joint_model(link, kernel="se", mean="linear", **options):
    fixed = {f"lengthscale[{name}]": length for name, length in (NUMERIC | LEVELS).items()}
    tau = TAU * (DATA.y.std(ddof=0) if link == "identity" else 1)

    def covariance(a, b):
        pairs = oracle.pairwise_products(a, b, DATA, NUMERIC, LEVELS)
        return SIGMA_F**2 * stationary(a, b, NUMERIC, LEVELS, kernel) + tau**2 * pairs

    options |= {"kernel": kernel, "mean": mean, "interactions": TAU}
    right, fixed = "log(x) + z*d + party", fixed | {"sigma_f": SIGMA_F}
    return fit_both(right, fixed, TRENDS[mean], covariance, link, **options)


def all_effects(quantity):
    return [
        slope(quantity, "x"),
        slope(quantity, "z"),
        difference(quantity, "d", 0, 1),
        difference(quantity, "party", "a", "b"),
        difference(quantity, "party", "a", "c"),
    ]


def assert_effects(effects, dense, quantities, tolerance=1e-3):
    """The tolerance is in standard errors."""
    estimate, covariance = dense.moments(quantities, effects.scale)
    sd = np.sqrt(covariance.diagonal())
    assert_allclose(effects.params / sd, estimate / sd, atol=tolerance)
    assert_allclose(effects.bse, sd, rtol=tolerance)
    assert_allclose(
        effects.cov() / np.outer(sd, sd), covariance / np.outer(sd, sd), atol=2 * tolerance
    )


def assert_fit(fit, dense, new=NEW, tolerance=1e-5):
    assert fit.llf == pytest.approx(dense.llf, abs=10 * tolerance)
    assert_allclose(fit.params, dense.beta, atol=tolerance)
    assert_allclose(fit.cov_params().to_numpy(), dense.beta_cov, atol=tolerance)
    for newdata, rows in ((None, DATA), (new, new)):
        mean, covariance = dense.latent(rows)
        frame = fit.get_prediction(newdata, "link").summary_frame()
        assert frame.index.equals(rows.index)
        assert_allclose(frame["mean"], mean, atol=tolerance)
        assert_allclose(frame["mean_se"] ** 2, covariance.diagonal(), atol=tolerance)
    each = [average(new.iloc[[i]]) for i in range(len(new))]
    assert_allclose(fit.predict(new), dense.moments(each)[0], rtol=tolerance, atol=tolerance)


# The links take turns, so that each meets every kernel and every mean.
@pytest.mark.parametrize(
    ("link", "kernel", "mean"),
    [
        (link, *pair)
        for link, pair in zip(cycle(["identity", "logit"]), product(oracle.CORRELATIONS, TRENDS))
    ],
)
def test_every_kernel_and_mean(link, kernel, mean):
    fit, dense = joint_model(link, kernel, mean)
    assert_fit(fit, dense)
    quantities = all_effects(average(DATA))
    if kernel == "exponential":
        quantities[:2] = [
            difference(average(DATA), name, *DATA[name].quantile([0.25, 0.75])) for name in "xz"
        ]
    assert_effects(fit.ame(), dense, quantities)


@pytest.mark.parametrize("link", FAMILIES)
@pytest.mark.parametrize("scale", ["response", "link"])
def test_every_link_and_scale(link, scale):
    fit, dense = joint_model(link)
    assert_fit(fit, dense)
    assert_effects(fit.ame(scale=scale), dense, all_effects(average(DATA)))


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("kernel", ["se", "matern52", "matern32"])
def test_low_rank_at_full_rank(link, kernel):
    fit, dense = joint_model(link, kernel, approx="lowrank", rank=len(DATA))
    assert fit.approximation.startswith("low rank")
    assert_fit(fit, dense, tolerance=1e-4)
    assert_effects(fit.ame(), dense, all_effects(average(DATA)), tolerance=0.02)


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_sampling_weights_enter_the_fit_and_the_averages(link):
    fit, dense = joint_model(link, weights="w")
    assert_fit(fit, dense)
    assert_effects(fit.ame(target="sample"), dense, all_effects(average(DATA, "w")))
    assert_effects(fit.ame(weights=False, target="sample"), dense, all_effects(average(DATA)))


@pytest.mark.parametrize("link", ["identity", "logit"])
class TestArguments:
    def test_pairwise(self, link):
        fit, dense = joint_model(link)
        effects = fit.ame("party", contrast="pairwise")
        assert list(effects.to_frame().contrast) == ["b - a", "c - a", "c - b"]
        pairs = [difference(average(DATA), "party", *pair) for pair in ("ab", "ac", "bc")]
        assert_effects(effects, dense, pairs)

    def test_by_at_and_weights_together(self, link):
        fit, dense = joint_model(link)
        effects = fit.ame(["x", "d"], by=["party", "d"], at={"z": [-1, 0.5]}, weights="w")
        quantities = []
        for row in effects.to_frame().itertuples():
            rows = DATA[(DATA.party == row.party) & (DATA.d == row.d)].assign(z=row.z)
            assert row.nobs == len(rows)
            quantities.append(all_effects(average(rows, "w"))[0 if row.term == "x" else 2])
        assert len(quantities) == 24
        assert_effects(effects, dense, quantities)

    def test_slope_at_values_of_the_variable_itself(self, link):
        fit, dense = joint_model(link)
        quantities = [slope(average(DATA.assign(x=x)), "x") for x in (2, 4)]
        assert_effects(fit.ame("x", at={"x": [2, 4]}), dense, quantities)

    def test_values(self, link):
        fit, dense = joint_model(link)
        half = DATA.x.std() / 2
        for name, given, ends in [
            ("x", (4, 2), (4, 2)),
            ("x", "iqr", DATA.x.quantile([0.25, 0.75])),
            ("x", "sd", (DATA.x.mean() - half, DATA.x.mean() + half)),
            ("party", ("c", "b"), ("c", "b")),
        ]:
            expected = [difference(average(DATA), name, *ends)]
            assert_effects(fit.ame(name, values={name: given}), dense, expected)

    def test_newdata_leaves_out_incomplete_rows_and_says_so(self, link):
        fit, dense = joint_model(link)
        effects = fit.ame(newdata=NEW.assign(z=NEW.z.mask(NEW.index == "m")))
        assert_effects(effects, dense, all_effects(average(NEW.drop("m"))))
        assert effects.nobs == 11 and "1 row" in str(effects)

    def test_margins(self, link):
        fit, dense = joint_model(link)
        everybody = [average(DATA.assign(party=party)) for party in "abc"]
        assert_effects(fit.margins(at={"party": list("abc")}), dense, everybody)
        members = [average(rows) for _, rows in DATA.groupby("party")]
        assert_effects(fit.margins(by="party"), dense, members)
        assert_effects(fit.margins(), dense, [average(DATA)])

    def test_slopes(self, link):
        fit, dense = joint_model(link)
        by_row = [all_effects(average(NEW.iloc[[i]])) for i in range(3)]
        estimate, covariance = dense.moments(
            [q for term in zip(*by_row, strict=True) for q in term]
        )
        slopes = fit.slopes(newdata=NEW.iloc[:3])
        assert list(slopes.index) == list(NEW.index[:3]) * 5
        assert_allclose(slopes.estimate, estimate, atol=1e-5)
        assert_allclose(slopes.std_error, np.sqrt(covariance.diagonal()), rtol=1e-3)

    def test_differences_and_heterogeneity(self, link):
        fit, dense = joint_model(link)
        a, b, c = (slope(average(rows), "z") for _, rows in DATA.groupby("party"))
        effects = fit.ame("z", by="party")
        assert list(effects.differences().to_frame().party) == ["b - a", "c - a", "c - b"]
        assert_effects(effects.differences(), dense, [minus(b, a), minus(c, a), minus(c, b)])
        estimate, covariance = dense.moments([minus(b, a), minus(c, b)])
        wald = estimate @ np.linalg.solve(covariance, estimate)
        test = effects.heterogeneity().loc[0, ["statistic", "df", "p_value"]].astype(float)
        assert_allclose(test, [wald, 2, stats.chi2.sf(wald, 2)], rtol=1e-3)

    def test_joint_draws_of_f(self, link):
        fit, dense = joint_model(link)
        prior = dense.prior_mean(NEW), dense.prior_cov(NEW, NEW)
        for from_prior, (mean, covariance) in ((False, dense.latent(NEW)), (True, prior)):
            sd = np.sqrt(covariance.diagonal())
            draws = (fit.sample(NEW, 10_000, from_prior) - mean) / sd
            assert_allclose(draws.mean(), 0, atol=0.04)
            assert_allclose(draws.cov(), covariance / np.outer(sd, sd), atol=0.06)


def test_gaussian_interval_for_a_new_observation():
    fit, dense = joint_model("identity")
    mean, covariance = dense.latent(NEW)
    frame = fit.get_prediction(NEW).summary_frame(alpha=0.1)
    for kind, noise in (("mean", 0), ("obs", SIGMA_Y**2)):
        expected = stats.norm.interval(0.9, mean, np.sqrt(covariance.diagonal() + noise))
        assert_allclose(frame[[f"{kind}_ci_lower", f"{kind}_ci_upper"]].T, expected, atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_response_scale_effects_match_the_papers_simulation(link):
    fit, dense = joint_model(link)
    effects, simulated = fit.ame(), dense.simulate(all_effects(average(DATA)), 8_000)
    sd = simulated.std(axis=0)
    assert_allclose(effects.params / sd, simulated.mean(axis=0) / sd, atol=0.04)
    # On 45 rows f is uncertain enough for the linearisation to miss a little of the variance.
    assert_allclose(effects.bse, sd, rtol=0.08)
    tails = [0.05, 0.5, 0.95]
    own = effects.sample(8_000).quantile(tails)
    assert_allclose(own / sd, np.quantile(simulated, tails, axis=0) / sd, atol=0.1)


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_cross_covariances_of_a_difference_are_subtracted(link):
    fixed = {"sigma_f": 1, "lengthscale[z]": 1, "lengthscale[d]": 30}

    def covariance(a, b):
        return stationary(a, b, {"z": 1}, {"d": 30})

    fit, dense = fit_both("z + d", fixed, TRENDS["zero"], covariance, link, mean="zero")
    ends = dense.moments([average(DATA.assign(d=d)) for d in (0, 1)])[1]
    variance = fit.ame("d").bse.iloc[0] ** 2
    assert variance == pytest.approx(ends[0, 0] + ends[1, 1] - 2 * ends[0, 1], rel=1e-4)
    assert variance < ends.sum() / 10


def on_the_globe(a, b):
    return 0.8**2 * oracle.CORRELATIONS["matern52"](oracle.chord_km(a, b) / 1500)


# The right-hand side: its hyperparameters, trend, covariance, and the variables with a slope.
TERMS = {
    "x + I(x**2) + z": (
        {"sigma_f": 0.8, "lengthscale[x]": 1.1, "lengthscale[z]": 2},
        columns("1", "x", "x**2", "z"),
        lambda a, b: 0.8**2 * stationary(a, b, {"x": 1.1, "z": 2}),
        ["x", "z"],
    ),
    "gp(x, z, ard=False)": (
        {"sigma_f": 0.8, "lengthscale": 1.2},
        columns("1", "x", "z"),
        lambda a, b: 0.8**2 * stationary(a, b, 1.2 * DATA[["x", "z"]].std(ddof=0)),
        ["x", "z"],
    ),
    "d + gp(x) + gp(z, kernel='matern52')": (
        {
            "gp(x).sigma_f": 0.8,
            "gp(x).lengthscale[x]": 1.1,
            "gp(z, kernel='matern52').sigma_f": 0.5,
            "gp(z, kernel='matern52').lengthscale[z]": 2,
        },
        columns("1", "d", "x", "z"),
        lambda a, b: (
            0.8**2 * stationary(a, b, {"x": 1.1})
            + 0.5**2 * stationary(a, b, {"z": 2}, kernel="matern52")
        ),
        ["x", "z"],
    ),
    "gp(x):gp(z, kernel='matern52')": (
        {"sigma_f": 0.8, "lengthscale[x]": 1.1, "lengthscale[z]": 2},
        columns("1", "x", "z"),
        lambda a, b: (
            0.8**2 * stationary(a, b, {"x": 1.1}) * stationary(a, b, {"z": 2}, kernel="matern52")
        ),
        ["x", "z"],
    ),
    "gp(x, by=state)": (
        {"sigma_f": 0.8, "lengthscale[x]": 1.1},
        columns("1", "x"),
        lambda a, b: 0.8**2 * stationary(a, b, {"x": 1.1}) * same(a, b, "state"),
        ["x"],
    ),
    "gp(x, kernel='periodic', period=2.5)": (
        {"sigma_f": 0.8, "lengthscale[x]": 1.1},
        columns("1"),
        lambda a, b: 0.8**2 * oracle.periodic(a, b, "x", 2.5, 1.1),
        ["x"],
    ),
    "gp(lon, lat, kernel='matern52', distance='sphere')": (
        {"sigma_f": 0.8, "lengthscale[km]": 1500},
        columns("1"),
        on_the_globe,
        ["lon", "lat"],
    ),
    "x + (1 | state)": (
        {"sigma_f": 0.8, "lengthscale[x]": 1.1, "(1 | state).sigma_f": 0.4},
        columns("1", "x"),
        lambda a, b: 0.8**2 * stationary(a, b, {"x": 1.1}) + 0.4**2 * same(a, b, "state"),
        ["x"],
    ),
}


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("approx", ["exact", "lowrank"])
@pytest.mark.parametrize("right", TERMS)
def test_every_kind_of_term(link, approx, right):
    *model, sloped = TERMS[right]
    rank, tolerance = (None, 1e-5) if approx == "exact" else (len(DATA), 2e-3)
    inner = None
    if link == "logit" and "(1 | state)" in right:  # an exact smooth shares the groups' block
        inner = model[2] if approx == "exact" else lambda a, b: 0.4**2 * same(a, b, "state")
    fit, dense = fit_both(right, *model, link, inner=inner, approx=approx, rank=rank)
    new = NEW.assign(state=NEW.state.replace({"A": "unseen", "B": "also unseen"}))
    assert_fit(fit, dense, new, tolerance)
    # Under other labels the rows are new ones, whose means are the posterior's alone.
    for rows in (DATA.set_axis(DATA.index + len(DATA)), new):
        slopes = [slope(average(rows), name) for name in sloped]
        assert_effects(fit.ame(sloped, newdata=rows), dense, slopes, max(2e-3, 10 * tolerance))
        groups = [average(own) for _, own in rows.groupby("state")]
        assert_effects(fit.margins(by="state", newdata=rows), dense, groups, 2e-3)


@pytest.mark.parametrize("link", ["identity", "logit", "log"])
def test_offset(link):
    fixed, trend, covariance, _ = TERMS["x + I(x**2) + z"]
    right = "x + I(x**2) + z + offset(log(w))"
    fit, dense = fit_both(right, fixed, trend, covariance, link, lambda rows: np.log(rows.w.values))
    assert_fit(fit, dense)
    assert_effects(fit.ame(), dense, [slope(average(DATA), name) for name in "xz"])
    expected = dense.moments([slope(average(DATA), "w")])[0]
    assert_allclose(fit.ame("w").params, expected, rtol=1e-5)
    assert_effects(fit.margins(at={"w": 1}), dense, [average(DATA.assign(w=1))])


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("approx", ["lowrank", "hsgp"])
def test_a_rank_far_below_the_rows_gives_the_exact_effects(link, approx):
    data, (family, outcome) = survey(250), FAMILIES[link]
    fixed = {"sigma_f": 0.8, "lengthscale[x]": 1.1, "lengthscale[z]": 2}
    fixed |= {"sigma_y": SIGMA_Y} if link == "identity" else {}
    options = {"hyperparameters": fixed, "beta_prior": (0, 1), "cov_type": "posterior"}
    fit = gp(f"{outcome} ~ gp(x, z)", data, family, approx=approx, **options)
    trend, covariance = columns("1", "x", "z"), TERMS["x + I(x**2) + z"][2]
    dense = DenseGP(data, data[outcome], trend, covariance, 0, 1, link=link, sigma=SIGMA_Y)
    assert_effects(fit.ame(), dense, [slope(average(data), name) for name in "xz"], 0.05)
