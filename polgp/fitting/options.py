"""The arguments of `gp`, as a fit keeps them."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Options:
    """A fit's `kernel`, `cov_type` and `weight_type` are never "auto": fitting resolves them."""

    family: str
    link: str
    mean: str
    kernel: str
    ard: bool
    interactions: float | str
    method: str
    latent: str
    approx: str
    rank: int | None
    hyperparameters: dict[str, float]
    priors: dict[str, Any]
    beta_prior: Any
    weights: str | None
    cov_type: str
    groups: tuple[str, ...]
    noise: str | None
    monotone: dict[str, str]
    draws: int
    chains: int
    n_jobs: int
    missing: str
    seed: int
    progress: bool | str
    subset: Any = None  # a mask over the rows passed in, until the fit has applied it
    panel: Any = None
    weight_type: str = "sampling"
    strata: str | tuple[str, ...] | None = None
    fpc: str | None = None
    replicates: tuple[str, ...] = ()
    replicate_scale: Any = None
    kernel_cause: str = ""  # what in the call made kernel="auto" the squared exponential
    parallel: bool = True
    zero: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    start: dict[str, float] = field(default_factory=dict)
    warped: bool = True  # the ANOVA kernel's inputs, with steps at heaps; not so at a mere cutoff
    rival_starts: bool = True  # whether a stationary kernel's search looks for other modes
    may_interpolate: bool = False  # whether a kernel that runs through every row is no fault
    flat_trend: bool = True  # under kernel="none"; not so where the fit must predict any row

    @property
    def joint_causes(self) -> list[str]:
        """What in the call asks for several latent functions that one posterior couples."""
        causes = {
            "family='multinomial'": self.family == "multinomial",
            "parallel=False": not self.parallel,
            "zero=": self.zero is not None,
            "parameters=": bool(self.parameters),
        }
        return [cause for cause, given in causes.items() if given]

    @property
    def is_survey(self) -> bool:
        return bool(self.strata or self.fpc or self.replicates)

    @property
    def strata_columns(self) -> tuple[str, ...]:
        return (self.strata,) if isinstance(self.strata, str) else self.strata or ()

    @property
    def is_sampled(self) -> bool:
        """Whether it has sampling weights."""
        return self.weights is not None and self.weight_type == "sampling"

    @property
    def row_columns(self) -> list[str]:
        """Those beside the formula's that a row needs."""
        return [*self.groups, *filter(None, [self.weights])]

    @property
    def further(self) -> dict[str, str]:
        """The formula of each latent function beside f, by the prefix of its keys."""
        return {} if self.noise is None else {"noise": self.noise}
