"""Real regressions, with the controls that papers use.

Choose defaults on the "tune" cases alone, and then run the "confirm" ones. The "fresh" ones serve
only the study of precision, and were first run after its defaults were fixed.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.shared.real_data import complete_rows

SEED = 0
FOLDS = 5
LARGE_ROWS = 10_000  # from here up, only one of the folds is held out


@dataclass(frozen=True)
class Case:
    role: str
    source: str
    family: str
    outcome: str  # an expression in the source's columns
    predictors: str  # separated by spaces

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.predictors.split())

    def load(self) -> pd.DataFrame:
        """The predictors and the outcome `y`, on complete rows. Factors are text."""
        return complete_rows(self.source, self.predictors.split(), y=self.outcome).astype(
            {"y": float}
        )

    def splits(self) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
        """Pairs of training and test rows, the same on every call."""
        data = self.load()
        fold = np.random.default_rng(SEED).permutation(len(data)) % FOLDS
        pairs = [
            (data[fold != k], data[fold == k])
            for k in range(FOLDS if len(data) < LARGE_ROWS else 1)
        ]
        return [(train, with_seen_levels(test, train)) for train, test in pairs]


def with_seen_levels(test: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """Drop the test rows with a level that training lacks, which no tool could have learned."""
    for name in train.select_dtypes(exclude="number"):
        test = test[test[name].isin(train[name])]
    return test


CASES = {
    "card": Case(
        "tune",
        "wooldridge/card",
        "gaussian",
        "lwage",
        "educ exper black smsa south smsa66 reg662 reg663 reg664 reg665 reg666 reg667 reg668 "
        "reg669 momdad14 married",
    ),
    "k401ksubs": Case(
        "tune", "wooldridge/k401ksubs", "gaussian", "nettfa", "e401k inc marr male age fsize pira"
    ),
    "HMDA": Case(
        "tune",
        "AER/HMDA",
        "binomial",
        "deny == 'yes'",
        "pirat hirat lvrat chist mhist phist unemp selfemp insurance condomin afam single hschool",
    ),
    "NMES1988": Case(
        "tune",
        "AER/NMES1988",
        "negbinomial",
        "visits",
        "health chronic adl region age afam gender married school income employed insurance "
        "medicaid",
    ),
    "TV16": Case(
        "tune",
        "stevedata/TV16",
        "binomial",
        "votetrump",
        "age female collegeed racef famincr ideo pid7na bornagain religimp churchatd prayerfreq "
        "angryracism whiteadv fearraces racerare",
    ),
    "nhefs_complete": Case(
        "tune",
        "causaldata/nhefs_complete",
        "gaussian",
        "wt82_71",
        "qsmk sex race age education smokeintensity smokeyrs exercise active wt71",
    ),
    "labsup": Case(
        "tune",
        "wooldridge/labsup",
        "gaussian",
        "hours",
        "morekids age agefstm black hispan educ boy1st boy2nd nonmomi",
    ),
    "crime4": Case(
        "tune",
        "wooldridge/crime4",
        "gaussian",
        "lcrmrte",
        "lprbarr lprbconv lprbpris lavgsen lpolpc ldensity ltaxpc west central urban lpctmin lwcon "
        "lwtuc lwtrd lwfir lwser lwmfg lwfed lwsta lwloc lpctymle year",
    ),
    "catholic": Case(
        "confirm",
        "wooldridge/catholic",
        "gaussian",
        "math12",
        "cathhs parcath lfaminc motheduc fatheduc female asian hispan black",
    ),
    "bwght2": Case(
        "confirm",
        "wooldridge/bwght2",
        "gaussian",
        "bwght",
        "cigs drink npvis monpre mage meduc fage feduc male mblck moth",
    ),
    "CollegeDistance": Case(
        "confirm",
        "AER/CollegeDistance",
        "gaussian",
        "education",
        "distance tuition score gender ethnicity fcollege mcollege home urban unemp wage income "
        "region",
    ),
    "htv": Case(
        "confirm",
        "wooldridge/htv",
        "gaussian",
        "lwage",
        "educ abil exper motheduc fatheduc brkhme14 sibs urban ne nc west tuit18",
    ),
    "gss_wages": Case(
        "confirm",
        "stevedata/gss_wages",
        "gaussian",
        "log(realrinc)",
        "gender age year prestg10 childs occrecode wrkstat educcat maritalcat",
    ),
    "HealthInsurance": Case(
        "confirm",
        "AER/HealthInsurance",
        "binomial",
        "insurance == 'yes'",
        "selfemp health limit age gender married family region ethnicity education",
    ),
    "Benefits": Case(
        "confirm",
        "Ecdat/Benefits",
        "binomial",
        "ui == 'yes'",
        "rr stateur statemb age tenure joblost nwhite school12 sex smsa married dkids dykids "
        "yrdispl head",
    ),
    "happiness": Case(
        "confirm",
        "wooldridge/happiness",
        "binomial",
        "vhappy",
        "income workstat prestige educ attend babies preteen teens mothfath16 black female region "
        "year",
    ),
    "crime1": Case(
        "confirm",
        "wooldridge/crime1",
        "poisson",
        "narr86",
        "pcnv avgsen tottime ptime86 qemp86 inc86 durat black hispan born60",
    ),
    "rwm1984": Case(
        "confirm",
        "COUNT/rwm1984",
        "negbinomial",
        "docvis",
        "hhninc age educ outwork female married kids self",
    ),
}

FRESH = {
    name: Case("fresh", *own)
    for name, own in {
        "wage2": (
            "wooldridge/wage2",
            "gaussian",
            "lwage",
            "educ exper tenure IQ married black south urban sibs hours",
        ),
        "gpa2": (
            "wooldridge/gpa2",
            "gaussian",
            "colgpa",
            "sat hsperc hsize tothrs athlete female black",
        ),
        "CPS1988": (
            "AER/CPS1988",
            "gaussian",
            "log(wage)",
            "education experience ethnicity smsa region parttime",
        ),
        "smoke": ("wooldridge/smoke", "gaussian", "cigs", "educ cigpric white age income restaurn"),
        "TeachingRatings": (
            "AER/TeachingRatings",
            "gaussian",
            "`eval`",
            "beauty age gender minority native tenure credits division allstudents",
        ),
        "SmokeBan": (
            "AER/SmokeBan",
            "binomial",
            "smoker == 'yes'",
            "ban age education afam hispanic gender",
        ),
        "SwissLabor": (
            "AER/SwissLabor",
            "binomial",
            "participation == 'yes'",
            "income age education youngkids oldkids foreign",
        ),
        "affairs": (
            "wooldridge/affairs",
            "binomial",
            "affair",
            "male age yrsmarr kids relig educ occup ratemarr",
        ),
        "fertil2": (
            "wooldridge/fertil2",
            "poisson",
            "children",
            "age educ evermarr urban electric tv catholic protest",
        ),
        "DoctorVisits": (
            "AER/DoctorVisits",
            "negbinomial",
            "visits",
            "gender age income illness reduced health private freepoor freerepat lchronic",
        ),
    }.items()
}
