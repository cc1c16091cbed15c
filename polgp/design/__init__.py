"""From a formula and a DataFrame to arrays."""

from polgp.data.frames import as_frame, column, read_groups, read_weights
from polgp.data.variables import Variable
from polgp.design.assembly import build_design
from polgp.design.design import Design, Encoded
from polgp.design.kernel_inputs import Input, Smooth, WrittenTerm
from polgp.design.response_reader import Response
from polgp.formula.parsing import formula_columns, with_derived_columns

__all__ = [
    "Design",
    "Encoded",
    "Input",
    "Response",
    "Smooth",
    "Variable",
    "WrittenTerm",
    "as_frame",
    "build_design",
    "column",
    "formula_columns",
    "read_groups",
    "read_weights",
    "with_derived_columns",
]
