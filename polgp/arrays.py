"""Names for the array types that every folder uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
# A dense array or a SciPy sparse array: whatever supports `@`, `*` and `.sum`.
Matrix = Any
