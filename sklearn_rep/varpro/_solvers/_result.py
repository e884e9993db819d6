"""What every solver returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .._problem._reduced import Point

Status = Literal["converged", "max_iter", "stalled"]
Observer = Callable[[Point], object]


@dataclass
class Result:
    """The last iterate, why the solver stopped, and a record of every iterate."""

    point: Point
    observer: Observer | None = None
    status: Status = "max_iter"
    n_iter: int = -1
    history: dict[str, list[float]] = field(
        default_factory=lambda: {"loss": [], "penalty": [], "gap": []}
    )

    def record(self, point: Point, gap: float) -> None:
        self.point = point
        self.n_iter += 1
        for name, value in (
            ("loss", point.loss),
            ("penalty", point.penalty),
            ("gap", gap),
        ):
            self.history[name].append(value)
        if self.observer is not None and self.n_iter:
            self.observer(point)

    def stop(self, status: Status) -> "Result":
        self.status = status
        return self

    def after(self, earlier: "Result") -> "Result":
        """Count an earlier run, which ended at this one's start, as part of it."""
        self.n_iter += earlier.n_iter
        self.history = {
            name: earlier.history[name][:-1] + values
            for name, values in self.history.items()
        }
        return self
