"""Errors about input, and warnings about doubtful results."""


class PolgpError(ValueError):
    """Input that polgp cannot use. The message names the cause and the remedy."""


class FormulaError(PolgpError):
    """A formula or one of its terms is malformed."""


class DataError(PolgpError):
    """A column cannot be used as it stands."""


class OptionError(PolgpError):
    """An argument has a bad value, or two arguments cannot be combined."""


class SizeError(PolgpError):
    """The job is past a stated limit of size."""


class FileError(PolgpError):
    """A saved fit is damaged, or was written by a newer release."""


class PolgpWarning(UserWarning):
    """A result was computed but is doubtful."""


class ConvergenceWarning(PolgpWarning):
    """An optimiser or sampler did not settle."""


class ApproximationWarning(PolgpWarning):
    """An approximation may be too coarse for this model."""


class ExtrapolationWarning(PolgpWarning):
    """A quantity rests on rows far from the data."""
