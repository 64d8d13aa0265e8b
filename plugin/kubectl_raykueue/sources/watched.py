"""A source that follows an API server, for `--watch` and `wait`."""

from collections.abc import Callable, Iterator

from kubectl_raykueue import progress
from kubectl_raykueue.sources.live import LiveSource
from raykueue.client.flags import ConnectionFlags
from raykueue.client.network import in_background
from raykueue.client.watches import OnChange, Watches
from raykueue.reads.needs import Needs
from raykueue.state.cluster_state import ClusterState


class WatchedSource(LiveSource):
    def __init__(
        self, flags: ConnectionFlags, tell: Callable[[str], None], on_change: OnChange
    ) -> None:
        super().__init__(flags, rediscovers=True)
        self._tell = tell
        self._on_change = on_change
        self._watches: Watches | None = None

    def has_missed_changes(self) -> bool:
        return bool(self._watches and self._watches.has_gap)

    def states(self, *needs: Needs) -> Iterator[ClusterState]:
        self._watches = Watches(self.api, self.trim, self._tell, self._on_change)
        states = self._watches.states(needs)
        state = progress.waiting_for(in_background(lambda: next(states)), "Reading")
        while True:
            yield state
            progress.make_way()
            state = next(states)
