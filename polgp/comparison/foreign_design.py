"""The design matrix of another library's model with one variable moved or set."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.effects.captions import difference_label
from polgp.errors import OptionError, PolgpWarning

_STEP = 1e-6  # standard deviations, for a slope: a shorter step loses more to rounding
_SMOOTH = 0.05  # of the largest slope, by which those at two steps may differ
_DUMMY = re.compile(r"(?:C\()?([^(),:\[\]]+)(?:,.*)?\)?\[(?:T\.)?([^\[\]]*)\]")


class Change(NamedTuple):
    """An effect is the mean over rows of (prediction at `high` - prediction at `low`) / `step`."""

    term: str
    contrast: str
    high: Array
    low: Array
    step: Array


class FormulaDesign:
    """`spec` is patsy's or formulaic's, and the model has the named ones of its columns. `fitted`
    is the model's own matrix, if it kept that as it was built. `context` has its functions."""

    def __init__(
        self,
        spec: Any,
        data: pd.DataFrame,
        names: Sequence[str],
        fitted: Array | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.spec, self.data, self.column_names, self.context = spec, data, names, context
        self.is_patsy = hasattr(self.spec, "factor_infos")
        fitted = self.matrix(data) if fitted is None else fitted
        # Half of the rows as well, because x - x.mean() would follow a counterfactual x.
        for count in (len(self.data), len(self.data) // 2):
            rebuilt, own = self.matrix(self.data.iloc[:count]), fitted[:count]
            if rebuilt.shape != own.shape or not np.allclose(rebuilt, own, 1e-9, 1e-12):
                raise self._irreproducible()

    @staticmethod
    def _irreproducible() -> OptionError:
        return OptionError(
            "its design matrix cannot be rebuilt row by row. Either its DataFrame changed after "
            "the fit, or a term uses other rows or objects, as x - x.mean() does. Store such "
            "terms as columns, or use center(x), and refit."
        )

    def matrix(self, data: pd.DataFrame) -> Array:
        try:
            if self.is_patsy:
                import patsy

                whole = patsy.dmatrix(self.spec, data)
            elif self.context:  # pyfixest's i() must learn its levels again, from all the rows
                rows = pd.concat([data, self.data], ignore_index=True)
                whole = self.spec.update(encoder_state={}).get_model_matrix(rows, self.context)
            else:
                whole = self.spec.get_model_matrix(data)
            kept = [list(self.spec.column_names).index(name) for name in self.column_names]
            return np.asarray(whole, dtype=float)[: len(data), kept]
        except Exception as error:  # a formula is the user's code, and may raise anything
            raise self._irreproducible() from error

    def at(self, name: str, values: Any) -> Array:
        data = self.data.copy(deep=False)
        data[name] = values
        return self.matrix(data)

    def changes(self, levels: object) -> Iterator[Change]:
        """A formula knows its own levels."""
        factors = [
            factor.name() if self.is_patsy else factor.expr
            for term in self.spec.terms
            for factor in term.factors
        ]
        uses: dict[str, list[str]] = {}
        for code in factors:
            for name in _variables(code, self.data.columns):
                uses.setdefault(name, []).append(code)
        for name, codes in uses.items():
            column = self.data[name]
            wrapped = re.compile(rf"""[Ci]\((Q\(["']|`)?{re.escape(name)}(["']\)|`)?\s*[,)]""")
            is_factor = column.dtype.kind not in "iuf" or any(map(wrapped.match, codes))
            if is_factor or column.nunique() == 2:
                yield from self._differences(name, codes)
            else:
                yield from self._slope(name)

    def _differences(self, name: str, codes: Sequence[str]) -> Iterator[Change]:
        column = self.data[name]
        levels = list(column.drop_duplicates().sort_values())
        # The reference is the one level that has no dummy.
        named = ":".join(self.column_names)
        bare = [v for v in levels if not any(f"{code}[T.{v}]" in named for code in codes)]
        bare = [v for v in bare if f"{name}::{v}" not in self.column_names]  # pyfixest's i()
        reference = bare[0] if len(bare) == 1 else levels[0]

        def at(level: Any) -> Array:
            return self.at(name, pd.Series(level, index=column.index, dtype=column.dtype))

        low = at(reference)
        for level in levels:
            # Levels that the formula does not tell apart have no effect to show.
            if level != reference and not np.array_equal(high := at(level), low):
                yield Change(name, difference_label(level, reference), high, low, np.ones(len(low)))

    def _slope(self, name: str) -> Iterator[Change]:
        x = self.data[name].to_numpy(dtype=float)
        slopes = []
        for size in (2 * _STEP, _STEP):
            high, low = _bracket(x, size)
            change = Change(name, "dy/dx", self.at(name, high), self.at(name, low), high - low)
            slopes.append((change.high - change.low) / change.step[:, None])
        # Across a jump, halving the step doubles the slope.
        largest = np.abs(slopes[1]).max(axis=0)
        if not largest.any() and np.array_equal(self.at(name, x.min()), self.at(name, x.max())):
            return
        if largest.any() and np.all(np.abs(slopes[0] - slopes[1]) <= _SMOOTH * largest):
            yield change
        else:
            warnings.warn(
                f"{name!r} has no finite slope in another library's formula, so its cell is empty. "
                "If it enters as steps, store them as a column and refit.",
                PolgpWarning,
                stacklevel=2,
            )


def _variables(code: str, columns: pd.Index) -> list[str]:
    """The columns that a factor's code reads."""
    if code in columns:
        return [code]
    nodes = list(ast.walk(ast.parse(re.sub(r"`([^`]*)`", lambda m: f"Q({m[1]!r})", code))))
    not_data = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = []
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                names.append(name)
            case ast.Name(id=name) if node not in not_data:
                names.append(name)
    return [name for name in names if name in columns]


def _bracket(x: Array, size: float) -> tuple[Array, Array]:
    """Values just above and below x, inside its range, where logs and splines are defined."""
    # A logarithm bends on the scale of x itself, so small positive values take smaller steps.
    step = size * np.minimum(x.std(), 100 * x if x.min() > 0 else np.inf)
    return np.minimum(x + step, x.max()), np.maximum(x - step, x.min())


def column_changes(
    X: Array, names: Sequence[Any], levels: Mapping[str, Sequence[str]]
) -> Iterator[Change]:
    """Each column is a variable, except that dummies named after one factor move together."""
    factors: dict[str, dict[str, int]] = {}
    for j, name in enumerate(map(str, names[: X.shape[1]])):
        values = np.unique(X[:, j])
        dummy = _dummy(name, levels) if list(values) == [0, 1] else None
        if dummy:
            factors.setdefault(dummy[0], {})[dummy[1]] = j
        elif len(values) > 1:
            high, low = X.copy(), X.copy()
            if len(values) == 2:
                low[:, j], high[:, j] = values
                pair = levels.get(name, ())
                as_bool = list(values) == [0, 1] and set(pair) == {"False", "True"}
                contrast = "True - False" if as_bool else difference_label(values[1], values[0])
                yield Change(name, contrast, high, low, np.ones(len(X)))
            else:
                high[:, j], low[:, j] = _bracket(X[:, j], _STEP)
                yield Change(name, "dy/dx", high, low, high[:, j] - low[:, j])

    for term, dummies in factors.items():
        low = X.copy()
        low[:, list(dummies.values())] = 0
        omitted = [level for level in levels.get(term, ()) if level not in dummies]
        reference = omitted[0] if len(omitted) == 1 else "reference"
        base = low.copy()
        if X[:, list(dummies.values())].any(axis=1).all():  # no level was left out
            reference = next(iter(dummies))
            base[:, dummies[reference]] = 1
        for level, j in dummies.items():
            if level != reference:
                high = low.copy()
                high[:, j] = 1
                yield Change(term, difference_label(level, reference), high, base, np.ones(len(X)))


def _dummy(name: str, levels: Mapping[str, Sequence[str]]) -> tuple[str, str] | None:
    """The factor and level in `C(party)[T.Labour]`, or in `party_Labour` if `levels` has them."""
    if "]:" not in name and (match := _DUMMY.fullmatch(name)):
        return match[1], match[2]
    known = {f"{term}_{level}": (term, level) for term in levels for level in levels[term]}
    return None if name in levels else known.get(name)
