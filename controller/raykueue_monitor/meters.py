"""A meter is a counter that grows with time, at a rate that changes now and then."""

import time
from collections.abc import Hashable, Mapping

# A metric's name, and then the values of its labels.
Series = tuple[str, ...]

# Namespaces come and go. Prometheus takes a series that comes back at 0 for one that was reset.
_KEPT_SECONDS = 3600


class Meters:
    """Meters that stand still until they are set running."""

    def __init__(self) -> None:
        # Each with when it was last in use.
        self._totals: dict[Series, tuple[float, float]] = {}
        self._rates: dict[Hashable, tuple[float, Mapping[Series, float]]] = {}
        # The seconds counted before the last pause, and when counting began again.
        self._counted = 0.0
        self._resumed_at: float | None = None
        self._swept_at = 0.0

    def set_running(self, is_running: bool) -> None:
        self._counted = self._now()
        self._resumed_at = time.monotonic() if is_running else None

    def set_rates(self, group: Hashable, rates: Mapping[Series, float]) -> None:
        """Replace the group's rates. A rate of 0 makes a series be there at 0."""
        now = self._now()
        since, earlier = self._rates.pop(group, (now, {}))
        for series, rate in earlier.items():
            self.add(series, rate * (now - since))
        if rates:
            self._rates[group] = now, rates
        if now - self._swept_at > _KEPT_SECONDS:
            self._swept_at = now
            self.totals()

    def add(self, series: Series, amount: float) -> None:
        self._totals[series] = self._totals.get(series, (0, 0))[0] + amount, self._now()

    def totals(self) -> dict[Series, float]:
        for group, (_, rates) in list(self._rates.items()):
            self.set_rates(group, rates)
        oldest = self._now() - _KEPT_SECONDS
        self._totals = {key: total for key, total in self._totals.items() if total[1] > oldest}
        return {series: total for series, (total, _) in self._totals.items()}

    def _now(self) -> float:
        if self._resumed_at is None:
            return self._counted
        return self._counted + time.monotonic() - self._resumed_at
