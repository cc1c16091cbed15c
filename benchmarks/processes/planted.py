"""Known truths planted on rows of real predictors.

Skew, heaps, rare dummies and correlated controls bring out faults that normal predictors hide.
The "confirm" processes draw on other data sets than the "tune" ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.processes.truths import Columns, Process, within_clusters
from benchmarks.shared.real_data import complete_rows


@dataclass(frozen=True)
class Population:
    """Real predictors. `x`, `z`, `d` and `group` are expressions in the source's columns."""

    source: str
    x: str
    z: str
    d: str
    others: str  # further controls under their own names, separated by spaces
    where: str | None = None  # in the new names
    group: str | None = None
    cluster_mean: str | None = None  # this predictor is replaced by its mean in each group
    selection: Callable[[pd.DataFrame], pd.Series] | None = None  # relative chance to be drawn
    replacing: bool = False

    def __call__(self, rng: Generator, n: int) -> Columns:
        rows = load(self)
        if self.selection is None:
            sample = rows.sample(n, replace=self.replacing, random_state=rng)
        else:
            chance = self.selection(rows).to_numpy()
            drawn = rng.choice(len(rows), n, replace=self.replacing, p=chance / chance.sum())
            sample = rows.assign(weight=1 / chance).iloc[drawn]
        return {name: column.to_numpy() for name, column in sample.items()}


@cache
def load(population: Population) -> pd.DataFrame:
    named = {name: text for name in ("x", "z", "d", "group") if (text := getattr(population, name))}
    rows = complete_rows(population.source, population.others.split(), **named)
    rows = rows.astype({"x": float, "z": float, "d": int})
    if population.where:
        rows = rows.query(population.where)
    if population.group:
        rows["group"] = pd.factorize(rows["group"])[0]
    if name := population.cluster_mean:
        rows[name] = rows.groupby("group")[name].transform("mean")
    return rows


def plant(
    role: str,
    population: Population,
    f: Callable[[SimpleNamespace], np.ndarray],
    *families: str,
    size: int = 1_000,
    **settings: Any,
) -> Process:
    controls = ("z", "d", *population.others.split())
    return Process(
        role,
        f,
        predictors=population,
        formula="y ~ x + " + " + ".join(controls),
        controls=controls,
        groups="group" if population.group else None,
        weights="weight" if population.selection else None,
        families=families,
        size=size,
        **settings,
    )


def three_way(v: SimpleNamespace) -> np.ndarray:
    age, ideology = (v.x - 50) / 16, v.z - 3
    return age * (0.3 + 0.2 * v.d + 0.4 * ideology * v.d) + 0.4 * ideology + 0.3 * v.d


def unequal_heavy_tails(rng: Generator, v: SimpleNamespace) -> np.ndarray:
    return 0.5 * np.exp(0.15 * (v.x - 13) + 0.4 * v.d) * rng.standard_t(3, len(v.x))


YOUNG_MEN = Population(
    "wooldridge/card",
    x="educ",
    z="exper",
    d="black",
    others="smsa south smsa66 reg662 reg663 reg664 reg665 reg666 reg667 reg668 reg669 momdad14 "
    "nearc2 nearc4",
)
ELDERLY = Population(
    "AER/NMES1988",
    x="income",  # in $10,000
    z="chronic",
    d="gender == 'male'",
    others="health adl region age afam married school employed insurance medicaid",
    where="x >= 0.2",  # a logarithm's slope has no bound near zero
)
SMOKERS = Population(
    "causaldata/nhefs_complete",
    x="smokeintensity",  # cigarettes a day, heaped on whole and half packs
    z="smokeyrs",
    d="qsmk",
    others="sex race age education exercise active wt71 ht alcoholfreq",
)
VOTERS = Population(
    "stevedata/TV16",
    x="age",
    z="ideo",
    d="collegeed",
    others="female famincr pid7na bornagain religimp churchatd prayerfreq whiteadv fearraces",
)
MORTGAGES = Population(
    "AER/HMDA",
    x="lvrat",
    z="pirat",
    d="single == 'yes'",
    others="hirat chist mhist phist unemp selfemp condomin afam",
)
WORKING_MEN = Population(
    "wooldridge/alcohol",
    x="age",
    z="educ",
    d="mothalc + fathalc > 0",
    others="unemrate famsize married white exhealth vghealth goodhealth northeast midwest south "
    "centcity outercity qrt1 qrt2 qrt3",
)
BORROWERS = Population(
    "wooldridge/loanapp",
    x="appinc",  # in $1,000
    z="loanamt",
    d="married",
    others="dep self hrat obrat pubrec cons unem sch black hispan male",
    where="x >= 10",  # a root's slope has no bound near zero
)
GRADUATES = Population(
    "wooldridge/htv",
    x="educ",
    z="abil",
    d="brkhme14",
    others="exper motheduc fatheduc sibs urban ne nc west tuit18",
)
BIRTHS = Population(
    "wooldridge/bwght2",
    x="npvis",  # prenatal visits, heaped on twelve
    z="mage",
    d="male",
    others="cigs monpre meduc fage feduc mblck moth omaps",
)
PATIENTS = Population(
    "Ecdat/DoctorContacts",
    x="ndisease",
    z="age",
    d="sex == 'female'",
    others="lc idp lpi physlim linc lfam educdec black",
)
STUDENTS = Population(
    "AER/CollegeDistance",
    x="score",
    z="distance",
    d="gender == 'female'",
    others="ethnicity fcollege mcollege home urban unemp wage tuition income region",
)
JOB_LOSERS = Population(
    "Ecdat/Benefits",
    x="tenure",
    z="statemb",
    d="married == 'yes'",
    others="rr stateur age joblost nwhite school12 sex smsa dkids yrdispl head",
)

PLANTED = {
    "null_dummies": plant(
        "tune",
        YOUNG_MEN,
        lambda v: 0.2 * v.x + 0.1 * v.z - 0.5 * v.d + 0.3 * v.smsa,
        "gaussian",
        size=800,
        linear=True,
    ),
    "log_income": plant(
        "tune",
        ELDERLY,
        lambda v: 0.8 * np.log(v.x) - 0.6 * np.sqrt(v.z) + 0.3 * v.d + 0.05 * v.school,
        "gaussian",
    ),
    "heaped_cigarettes": plant(
        "tune",
        SMOKERS,
        lambda v: 0.6 * np.sqrt(v.x) + 0.5 * np.log(v.z) + 0.4 * v.d - 0.02 * v.age,
        "gaussian",
        size=800,
    ),
    "three_way": plant("tune", VOTERS, three_way, "gaussian"),
    "rare_outcome": plant(
        "tune",
        MORTGAGES,
        lambda v: -5.4 + 2 * v.x**2 + 0.8 * np.tanh(8 * (v.z - 0.33)) + 0.5 * v.d + 0.3 * v.chist,
        "binomial",
    ),
    "overdispersed": plant(
        "tune",
        ELDERLY,
        lambda v: 0.8 + 0.3 * np.log(v.x) + 0.5 * np.sqrt(v.z) - 0.2 * v.d,
        "poisson",
        "negbinomial",
        overdispersion=1.0,
        robust=True,
    ),
    "weighted": plant(
        "tune",
        replace(VOTERS, selection=lambda rows: 0.2 + expit((rows["x"] - 50) / 8)),
        lambda v: 0.02 * v.x - 0.0008 * (v.x - 45) ** 2 + 0.3 * v.z + 0.01 * v.d * v.x,
        "gaussian",
    ),
    "state_predictor": plant(
        "tune",
        replace(
            VOTERS,
            x="famincr",
            others=VOTERS.others.replace("famincr", "age"),
            group="state",
            cluster_mean="x",
        ),
        lambda v: 0.5 * v.x + 0.3 * v.z + 0.4 * v.d + 0.01 * v.age,
        "gaussian",
        errors=lambda rng, v: within_clusters(rng, v.group, 0.3),
        linear=True,
    ),
    "more_null_dummies": plant(
        "confirm",
        WORKING_MEN,
        lambda v: 0.03 * v.x + 0.15 * v.z - 0.3 * v.d + 0.4 * v.married,
        "gaussian",
        linear=True,
    ),
    "root_income": plant(
        "confirm",
        BORROWERS,
        lambda v: 0.3 * np.sqrt(v.x) - 0.7 * np.log(v.z) + 0.3 * v.d - 0.5 * v.pubrec,
        "gaussian",
        size=800,
    ),
    "heaped_visits": plant(
        "confirm",
        BIRTHS,
        lambda v: 1.5 * np.log(2 + v.x) - 0.005 * (v.z - 30) ** 2 + 0.2 * v.d - 0.2 * v.cigs**0.5,
        "gaussian",
        size=800,
    ),
    "heavy_tails": plant(
        "confirm",
        GRADUATES,
        lambda v: 0.2 * v.x + 0.15 * v.z - 0.3 * v.d + 0.05 * v.exper,
        "gaussian",
        size=800,
        errors=unequal_heavy_tails,
        linear=True,
        robust=True,
    ),
    "counts": plant(
        "confirm",
        PATIENTS,
        lambda v: -0.8 + 0.5 * np.log(3 + v.x) + 0.0005 * (v.z - 25) ** 2 + 0.2 * v.d - 0.1 * v.lc,
        "poisson",
    ),
    "overdispersed_moderation": plant(
        "confirm",
        PATIENTS,
        lambda v: 0.5 + np.tanh(v.x / 15) * (1 + 0.5 * v.d * (v.z > 18)) - 0.1 * v.lc,
        "negbinomial",
        overdispersion=0.7,
        robust=True,
    ),
    "ordinal": plant(
        "confirm",
        STUDENTS,
        lambda v: (1 + 0.5 * v.d) * np.tanh((v.x - 50) / 12) - 0.5 * np.log1p(v.z) + 0.4 * v.d,
        "ordinal",
    ),
    "weighted_binary": plant(
        "confirm",
        replace(JOB_LOSERS, selection=lambda rows: np.sqrt(rows["x"].clip(upper=16))),
        lambda v: -1 + 0.8 * np.log(2 + v.x) + 0.005 * (v.z - 180) - 0.4 * v.d,
        "binomial",
    ),
    "state_control": plant(
        "confirm",
        replace(
            JOB_LOSERS,
            x="age",
            others=JOB_LOSERS.others.replace("age", "tenure"),
            group="state",
            cluster_mean="z",
        ),
        lambda v: 1.5 * np.log(v.x) + 0.008 * v.z + 0.3 * v.d + 0.2 * np.sqrt(v.tenure),
        "gaussian",
        errors=lambda rng, v: within_clusters(rng, v.group, 0.3),
    ),
}
