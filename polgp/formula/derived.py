"""Variables that are made before any row is dropped: lag(x), lead(x), diff(x) and date.dt.month.

Each becomes a column of the data, under the name that the formula gives it, and a column that is
already there is used as it stands. So the used rows alone rebuild a design, for a saved fit or a
fold, although the rows that their lags came from are gone.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polgp.arrays import Array
from polgp.data import columns
from polgp.data.frames import column, complete_rows
from polgp.data.panel import Panel, Places, Step, check_unique, learn_step, locate, positions
from polgp.errors import DataError, FormulaError
from polgp.formula.expressions import Expression, State, check_row_wise, unwrap

SHIFTS = ("lag", "lead", "diff")
DATE_PARTS = (
    *("year", "quarter", "month", "day", "hour", "minute", "month_name", "day_name"),
    *("weekday", "dayofweek", "day_of_week", "dayofyear", "day_of_year"),
)
_MADE = re.compile(rf"({'|'.join(SHIFTS)}|step)\(.+\)")


@dataclass(frozen=True)
class Shift:
    """The value some periods before, or with `difference` the change since then."""

    expression: Expression
    periods: int  # negative for a lead
    difference: bool

    @property
    def sources(self) -> tuple[str, ...]:
        return self.expression.variables


@dataclass(frozen=True)
class DatePart:
    date: str
    part: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.date,)


@dataclass(frozen=True)
class Margin:
    """One side of a product: 1 at a level, or else a number less its origin."""

    expression: Expression
    level: Any = None
    origin: float = 0.0

    def of(self, values: pd.Series) -> Array:
        if self.level is None:
            return values.to_numpy(dtype=float) - self.origin
        return (values == self.level).to_numpy(dtype=float)


@dataclass(frozen=True)
class Product:
    """See `design.products`. It is learnt from the rows in use, so it is added after the others."""

    name: str
    term: str  # as the formula has it
    margins: tuple[Margin, ...]
    kind: str  # "event", "treatment", or "given" for a treatment that the user's data hold
    effects: tuple[str, ...] = ()  # the columns whose fixed effects span a treatment's margins

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(v for margin in self.margins for v in margin.expression.variables)
        )

    def of(self, operands: Mapping[str, Any]) -> Array:
        each = [margin.of(_row_values(margin.expression, operands)) for margin in self.margins]
        return np.prod(each, axis=0) + 0.0


@dataclass(frozen=True, eq=False)
class Derived:
    """A formula's derived variables by name, each after those that it needs."""

    recipes: dict[str, Shift | DatePart | Product]
    panel: Panel | None

    @property
    def shifts(self) -> list[str]:
        return [name for name, recipe in self.recipes.items() if isinstance(recipe, Shift)]

    @property
    def products(self) -> list[Product]:
        return [recipe for recipe in self.recipes.values() if isinstance(recipe, Product)]

    @property
    def treatments(self) -> list[Product]:
        return [product for product in self.products if product.kind != "event"]

    def without_products(self, data: pd.DataFrame) -> pd.DataFrame:
        """So that a dot in the formula does not take them for the user's columns."""
        added = [
            product.name
            for product in self.products
            if product.kind != "given" and product.name in data
        ]
        return data.drop(columns=added) if added else data

    @property
    def columns(self) -> list[str]:
        """Those that it makes, and those that it makes them from."""
        panel = [*filter(None, self.panel), f"step({self.panel.time})"] if self.panel else []
        return [*self.recipes, *self.sources(self.recipes), *panel]

    def sources(self, names: Collection[str]) -> list[str]:
        """The user's columns behind these variables."""
        behind = (
            self.sources(self.recipes[n].sources) if n in self.recipes else [n] for n in names
        )
        return list(dict.fromkeys(name for group in behind for name in group))

    def step(self, data: pd.DataFrame) -> Step:
        """It is kept in a column too, since the used rows may be further apart than all were."""
        assert self.panel is not None
        name = f"step({self.panel.time})"
        if name in data and data[name].dtype == "category" and len(data):
            return Step.parse(data[name].iloc[0])
        return learn_step(column(data, self.panel.time, "panel"))

    def add_to(self, data: pd.DataFrame) -> pd.DataFrame:
        """The data to fit, with every derived column."""
        if self.panel is not None:
            check_unique(
                self.panel, data, "Drop the repeats, or name columns that tell rows apart."
            )
        if self.panel is not None and self.shifts:
            steps = pd.Categorical.from_codes(np.zeros(len(data), np.int8), [str(self.step(data))])
            data = data.assign(**{f"step({self.panel.time})": steps})
        return self._add(data, self.recipes, None)

    def add_to_new(
        self, newdata: pd.DataFrame, names: Collection[str], fitted: pd.DataFrame
    ) -> pd.DataFrame:
        """New data with those of the named columns that are derived."""
        return self._add(newdata, names, fitted)

    def _add(
        self, data: pd.DataFrame, names: Collection[str], fitted: pd.DataFrame | None
    ) -> pd.DataFrame:
        for name in names:
            if name in self.recipes and name not in data:
                recipe = self.recipes[name]
                data = self._add(data, recipe.sources, fitted)
                if isinstance(recipe, DatePart):
                    values = _date_part(column(data, recipe.date, name), recipe.part)
                elif isinstance(recipe, Product):
                    values = _product(recipe, data)
                else:
                    values = self._shifted(name, recipe, data, fitted)
                data = data.copy(deep=False)
                data[name] = values.array
        return data

    def _shifted(
        self, name: str, shift: Shift, data: pd.DataFrame, fitted: pd.DataFrame | None
    ) -> pd.Series:
        """A period that new data lack is taken from the fitted rows, or from their lags."""
        assert self.panel is not None
        frames = [data] if fitted is None else [data, fitted]
        if fitted is not None:
            remedy = f"Or give newdata a column named {name!r}."
            needed = (*self.panel, *(shift.sources if shift.difference else ()))
            if absent := [source for source in needed if source and source not in data]:
                raise DataError(f"{name} needs {absent[0]!r} in newdata. Add it. {remedy}")
            check_unique(self.panel, data, f"Drop the repeats from newdata. {remedy}")
        step = self.step(frames[-1])
        places = locate(self.panel, step, frames)
        current = places[0]
        if not set(shift.sources) <= set(data):  # as when y ~ lag(y) forecasts without y
            frames, places = frames[1:], places[1:]
        values = [_evaluate(name, shift, frame) for frame in frames]

        def moved(rows: Places) -> Places:
            return rows._replace(tick=rows.tick - shift.periods * step.size)

        if fitted is not None:
            stored = fitted[name].reset_index(drop=True)
            values.append(values[-1] - stored if shift.difference else stored)
            places.append(moved(places[-1]))
        found = np.full(len(data), -1)
        found[current.known] = positions(moved(current), places)
        if fitted is None and len(data) and (found < 0).all():
            raise DataError(
                f"{name} is missing in every row: with periods of {step} in {self.panel.time!r}, "
                "no unit is seen that far apart. Check panel=, or number each unit's periods."
            )
        pool = pd.concat([v[p.known] for v, p in zip(values, places, strict=True)])
        earlier = pd.Series(pool.array.take(found, allow_fill=True))
        if not shift.difference:
            return earlier
        return (values[0] - earlier).mask(np.isinf(values[0]) & np.isinf(earlier), np.inf)


def is_derived(name: str, data: pd.DataFrame, panel: Panel | None) -> bool:
    """Whether a column is one that this module adds, and so none of the user's."""
    date, _, part = name.rpartition(".dt.")
    return (date in data and part in DATE_PARTS) or bool(panel and _MADE.fullmatch(name))


def _evaluate(name: str, shift: Shift, data: pd.DataFrame) -> pd.Series:
    """What is to be shifted, in each row; missing where one of its columns is."""
    expression = shift.expression
    if expression.is_variable and not shift.difference:
        values = data[expression.label].reset_index(drop=True)
    else:
        rows = np.flatnonzero(complete_rows(data, expression.variables))
        operands = {
            source: columns.as_operand(data[source].iloc[rows]) for source in expression.variables
        }
        values = _on_complete_rows(name, expression, operands) if len(rows) else pd.Series([])
        if shift.difference:
            if len(rows) and values.dtype.kind not in "biuf":
                raise DataError(f"{name} needs numbers. For a change of level, write x != lag(x).")
            values = values.astype(float)
        values = values.astype("boolean") if values.dtype == np.bool_ else values
        values = values.set_axis(rows).reindex(range(len(data)))
    return values.astype("boolean") if values.dtype == np.bool_ else values


def _on_complete_rows(name: str, expression: Expression, operands: dict[str, Any]) -> pd.Series:
    state: State = {}
    value = expression.evaluate(operands, state)
    if state or check_row_wise(expression, value, operands, state).shape[1] != 1:
        raise FormulaError(
            f"{name} must shift one column that learns nothing from the data. "
            "Put the shift innermost, as in scale(lag(x)) or poly(lag(x), 2)."
        )
    values = pd.Series(value).reset_index(drop=True)
    # Undefined is not missing: infinity is refused later, if a row in use has it.
    return values.fillna(np.inf) if values.dtype.kind == "f" else values


def _row_values(expression: Expression, operands: Mapping[str, Any]) -> pd.Series:
    if expression.is_variable:
        return pd.Series(operands[expression.variables[0]])
    state: State = {}
    used = {name: operands[name] for name in expression.variables}
    value = expression.evaluate(used, state)
    if state or check_row_wise(expression, value, used, state).shape[1] != 1:
        raise FormulaError(
            f"{expression.label} must be one column that learns nothing from the data. Compute it "
            "as a column first."
        )
    return pd.Series(unwrap(value)).reset_index(drop=True)


def row_values(expression: Expression, data: pd.DataFrame) -> pd.Series:
    """The value (n,) of an expression that learns nothing, at rows that are all complete."""
    operands = {name: columns.as_operand(data[name]) for name in expression.variables}
    return _row_values(expression, operands)


def _product(product: Product, data: pd.DataFrame) -> pd.Series:
    given = {name: column(data, name, product.term) for name in product.sources}
    values, rows = np.full(len(data), np.nan), complete_rows(data, product.sources)
    if rows.any():
        values[rows] = product.of({k: columns.as_operand(v[rows]) for k, v in given.items()})
    whole = rows.all() and np.isin(values, (0, 1)).all()
    return pd.Series(values.astype(np.int8) if whole else values)


def _date_part(series: pd.Series, part: str) -> pd.Series:
    if columns.storage_of(series) not in ("date", "label") and series.notna().any():
        raise DataError(
            f"{series.name}.dt.{part} needs dates. Convert {series.name!r} with pd.to_datetime."
        )
    values = getattr(columns.as_dates(series), part)
    return pd.Series(values() if callable(values) else values)
