"""What the user and the method ask of a table."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Treatment:
    """The settings of `fit_table`. The defaults allow everything."""

    missing_values: Any = "auto"
    scaling: str = "auto"  # or "shared" or "columns"
    # With "values" no column is added or left out, for a model that is tied to them.
    # With "missing" no cell changes either, unless it is missing.
    changes: Literal["columns", "values", "missing"] = "columns"
    drops_empty: bool = True
    takes_missing: bool = True  # and text
