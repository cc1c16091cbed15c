"""A rough map or series, fitted by polgp and by GPBoost's Vecchia approximation, in turn.

    python -m benchmarks maps --rows 100000
    python -m benchmarks maps --series --kernels exponential

Each tool estimates the kernel and one covariate's coefficient, and predicts held-out rows with
their variances. Both run on the threads that OMP_NUM_THREADS and OPENBLAS_NUM_THREADS allow.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import fft, stats

from benchmarks.shared.reporting import hardware, print_table, verdict
from polgp import gp

SMOOTHNESS = {"exponential": 0.5, "matern32": 1.5}
GRID, LENGTHSCALE, NOISE = 2_048, 0.05, 0.3
MEMORY = 20  # a series' length-scale, in rows
HELD_OUT = 5_000

Forecast = tuple[np.ndarray, np.ndarray, float]  # means, standard deviations, the coefficient


def rough_map(rows: int, kernel: str, seed: int) -> pd.DataFrame:
    """A Matérn field on a fine periodic grid, read at random cells of a quarter of it."""
    rng, nu = np.random.default_rng(seed), SMOOTHNESS[kernel]
    lags = np.minimum(np.arange(2 * GRID), np.arange(2 * GRID, 0, -1)) / GRID
    r = np.sqrt(2 * nu) * np.hypot(lags[:, None], lags) / LENGTHSCALE
    spectrum = fft.rfft2(np.exp(-r) * (1 + r * (nu > 1))).real.clip(0)
    field = fft.irfft2(np.sqrt(spectrum) * fft.rfft2(rng.standard_normal(r.shape)))
    i, j = np.divmod(rng.choice(GRID**2, rows, replace=False), GRID)
    data = pd.DataFrame({"east": i / GRID, "north": j / GRID, "x": rng.normal(size=rows)})
    return data.assign(y=field[i, j] + 0.5 * data.x + rng.normal(0, NOISE, rows))


def rough_series(rows: int, kernel: str, seed: int) -> pd.DataFrame:
    """A Matérn process at equal steps, with its rows shuffled."""
    rng, nu = np.random.default_rng(seed), SMOOTHNESS[kernel]
    r = np.sqrt(2 * nu) * np.minimum(np.arange(2 * rows), np.arange(2 * rows, 0, -1)) / MEMORY
    spectrum = fft.rfft(np.exp(-r) * (1 + r * (nu > 1))).real.clip(0)
    series = fft.irfft(np.sqrt(spectrum) * fft.rfft(rng.standard_normal(r.shape)))
    data = pd.DataFrame({"t": rng.permutation(rows), "x": rng.normal(size=rows)})
    return data.assign(y=series[data.t] + 0.5 * data.x + rng.normal(0, NOISE, rows))


def by_polgp(train: pd.DataFrame, test: pd.DataFrame, kernel: str) -> Forecast:
    inputs = ", ".join(train.columns.drop(["x", "y"]))
    fit = gp(f"y ~ x + gp({inputs}, kernel='{kernel}')", train, progress=False)
    print(f"polgp chose {fit.approximation}")
    frame = fit.get_prediction(test).summary_frame()
    sd = np.hypot(frame["mean_se"], fit.hyperparameters["sigma_y"])
    return frame["mean"].to_numpy(), sd.to_numpy(), fit.params["x"]


def by_gpboost(train: pd.DataFrame, test: pd.DataFrame, kernel: str) -> Forecast:
    import gpboost

    def arrays(data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        places = data.drop(columns=["x", "y"]).to_numpy(float)
        return places, np.column_stack([np.ones(len(data)), data.x])

    (places, X), (new_places, new_X) = arrays(train), arrays(test)
    model = gpboost.GPModel(
        gp_coords=places,
        cov_function="matern",
        cov_fct_shape=SMOOTHNESS[kernel],
        gp_approx="vecchia",
    )
    model.fit(y=train.y.to_numpy(), X=X)
    found = model.predict(gp_coords_pred=new_places, X_pred=new_X, predict_var=True)
    return found["mu"], np.sqrt(found["var"]), float(np.ravel(model.get_coef())[1])


def measure(tool: Callable[..., Forecast], data: pd.DataFrame, kernel: str) -> dict[str, float]:
    train, test = data.iloc[HELD_OUT:], data.iloc[:HELD_OUT]
    wall, cpu = time.perf_counter(), time.process_time()
    mean, sd, coefficient = tool(train, test, kernel)
    return {
        "seconds": time.perf_counter() - wall,
        "CPU seconds": time.process_time() - cpu,
        "RMSE": float(np.sqrt(np.mean((test.y - mean) ** 2))),
        "log score": float(stats.norm.logpdf(test.y, mean, sd).mean()),
        "coefficient (0.5)": coefficient,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--kernels", nargs="+", choices=SMOOTHNESS, default=list(SMOOTHNESS))
    parser.add_argument("--series", action="store_true", help="one input, in place of two")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(hardware())
    for kernel in args.kernels:
        data = (rough_series if args.series else rough_map)(args.rows + HELD_OUT, kernel, args.seed)
        ours, theirs = (measure(tool, data, kernel) for tool in (by_polgp, by_gpboost))
        rows = [
            {"tool": name} | {key: f"{value:.4g}" for key, value in found.items()}
            for name, found in (("polgp", ours), ("GPBoost", theirs))
        ]
        print_table(f"{kernel}, {args.rows:,} rows", rows)
        close = ours["RMSE"] <= 1.02 * theirs["RMSE"]
        close &= ours["log score"] >= theirs["log score"] - 0.02 * abs(theirs["log score"])
        quick = ours["seconds"] <= 2 * theirs["seconds"]
        print(f"\nWithin 2%: {verdict(close)}. At most twice the time: {verdict(quick)}.")
