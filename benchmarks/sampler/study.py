"""Effective draws per second of polgp's Gaussian sampler and of NumPyro's NUTS.

    python -m benchmarks sampler

Both sample the same hyperparameters of the same zero-mean GP, with f integrated out, under the
same priors. The time includes warm-up, and leaves out NUTS's compilation.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from arviz_stats.base import array_stats
from numpyro import distributions
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks.shared.reporting import hardware, print_table, verdict

INPUTS = ["x1", "x2", "x3"]
PRIORS = {  # the median, and the standard deviation of the logarithm
    "sigma_f": (1.0, 1.0),
    "sigma_y": (0.5, 1.0),
    **{f"lengthscale[{name}]": (2.0, 1.0) for name in INPUTS},
}
TARGET_RATIO = 5


@dataclass(frozen=True)
class Run:
    log_draws: np.ndarray  # (hyperparameter, chain, draw)
    seconds: float

    @property
    def least_ess(self) -> float:
        return np.min(array_stats.ess(self.log_draws, method="bulk"))

    @property
    def rate(self) -> float:
        return self.least_ess / self.seconds


def simulate(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.normal(size=(3, rows))
    y = np.sin(2 * x1) + 0.5 * x1 * x2 + 0.3 * x3 + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"x1": x1, "x2": x2, "x3": x3, "y": y})


def run_polgp(data: pd.DataFrame, options: argparse.Namespace) -> Run:
    from polgp import gp

    priors = {name: stats.lognorm(sd, scale=median) for name, (median, sd) in PRIORS.items()}
    start = time.perf_counter()
    fit = gp(
        "y ~ " + " + ".join(INPUTS),
        data=data,
        method="mcmc",
        mean="zero",
        kernel="se",
        interactions=0,
        approx="exact",
        priors=priors,
        chains=options.chains,
        draws=options.draws,
        n_jobs=options.jobs,
        seed=options.seed,
        progress=False,
    )
    seconds = time.perf_counter() - start
    posterior = fit.to_arviz().posterior
    return Run(np.log([posterior[name].to_numpy() for name in PRIORS]), seconds)


def run_nuts(data: pd.DataFrame, options: argparse.Namespace) -> tuple[Run, float]:
    """Return the run and the seconds spent compiling it."""
    numpyro.enable_x64()
    X, y = data[INPUTS].to_numpy(), data["y"].to_numpy()
    squared_distances = (X[:, None] - X[None]) ** 2
    medians, sds = np.transpose(list(PRIORS.values()))

    def model() -> None:
        theta = numpyro.sample("theta", distributions.LogNormal(np.log(medians), sds))
        K = theta[0] ** 2 * jnp.exp(-0.5 * (squared_distances @ theta[2:] ** -2))
        covariance = K + theta[1] ** 2 * jnp.eye(len(y))
        numpyro.sample("y", distributions.MultivariateNormal(0.0, covariance), obs=y)

    def chain(key: jax.Array) -> jax.Array:
        # A dense mass matrix, since the hyperparameters are correlated.
        kernel = NUTS(model, dense_mass=True, init_strategy=init_to_median)
        mcmc = MCMC(
            kernel, num_warmup=options.warmup, num_samples=options.draws, progress_bar=False
        )
        mcmc.run(key)
        return mcmc.get_samples()["theta"]

    keys = list(jax.random.split(jax.random.PRNGKey(options.seed), options.chains))
    start = time.perf_counter()
    compiled = jax.jit(chain).lower(keys[0]).compile()
    compiled_at = time.perf_counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        draws = list(pool.map(lambda key: np.asarray(compiled(key)), keys))
    seconds = time.perf_counter() - compiled_at
    return Run(np.log(draws).transpose(2, 0, 1), seconds), compiled_at - start


def report(ours: Run, nuts: Run, compile_seconds: float) -> None:
    runs = {"polgp": ours, "NUTS": nuts}
    print("Hardware:", hardware())
    print_table(
        "Efficiency",
        [
            {
                "sampler": name,
                "seconds": f"{run.seconds:.1f}",
                "least bulk ESS": f"{run.least_ess:.0f}",
                "ESS per second": f"{run.rate:.1f}",
                "largest R-hat": f"{np.max(array_stats.rhat(run.log_draws)):.3f}",
            }
            for name, run in runs.items()
        ],
    )
    ratio = ours.rate / nuts.rate
    print(
        f"\nRatio: {ratio:.1f}×; the target of {TARGET_RATIO}× is {verdict(ratio >= TARGET_RATIO)}."
    )
    print(f"NUTS also compiled for {compile_seconds:.1f} s, which is left out.")

    rows = []
    for name, *both in zip(PRIORS, ours.log_draws, nuts.log_draws, strict=True):
        error = np.hypot(*(array_stats.mcse(draws, method="mean") for draws in both))
        moments = (f"{draws.mean():.3f} ({draws.std():.3f})" for draws in both)
        rows.append(
            {"logarithm of": name, **dict(zip(runs, moments, strict=True))}
            | {"gap in Monte Carlo errors": f"{(both[0].mean() - both[1].mean()) / error:+.1f}"}
        )
    print_table("Posterior means (standard deviations)", rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=1_000, help="per chain")
    parser.add_argument("--warmup", type=int, default=300, help="NUTS's; polgp chooses its own")
    parser.add_argument("--jobs", type=int, default=2, help="chains at once, one BLAS thread each")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    data = simulate(options.rows, options.seed)
    with threadpool_limits(1):
        report(run_polgp(data, options), *run_nuts(data, options))
