"""The options that commands share, and what they lead to."""

import gc
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import click

from kubectl_raykueue.printing.terminal import notify, print_data
from kubectl_raykueue.sources.source import Source
from raykueue.client.flags import ConnectionFlags
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj
from raykueue.k8s.selectors import parse_selector
from raykueue.kueue.features import OLDEST, gates_in, release_in
from raykueue.state.cluster_state import ClusterState


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    connection: ConnectionFlags
    snapshot: str | None = None
    output: str | None = None
    no_headers: bool = False

    def __post_init__(self) -> None:
        if (self.connection.as_groups or self.connection.as_uid) and not self.connection.as_user:
            raise click.UsageError("--as-group and --as-uid need --as")

    def source(self) -> Source:
        # Only the source that is used is imported, as `kubernetes` takes half a second.
        if self.snapshot:
            from kubectl_raykueue.sources.snapshot import SnapshotSource

            return SnapshotSource(self.snapshot)
        from kubectl_raykueue.sources.live import LiveSource

        return LiveSource(self.connection)

    def watched_source(self, on_object: Callable[[Obj], None] = lambda obj: None) -> Source:
        """Return a source that gives `on_object` every version of each object, on a thread."""
        from kubectl_raykueue.sources.watched import WatchedSource

        gc.enable()
        return WatchedSource(
            self.connection,
            lambda notice: notify([notice]),
            lambda _, __, obj: on_object(obj or {}),
        )

    def print_data(self, data: object) -> None:
        print_data(data, self.output, with_headers=not self.no_headers)

    def namespace(self, source: Source) -> str:
        return self.connection.namespace or source.namespace

    def kubectl(self, arguments: Sequence[str]) -> str | None:
        """Return a command to paste, which reaches the same cluster."""
        chosen = () if self.snapshot else ("kubeconfig", "context", "cluster", "user", "server")
        flags = [
            f"--{name}={value}" for name in chosen if (value := getattr(self.connection, name))
        ]
        return shlex.join(["kubectl", *arguments, *flags]) if arguments else None


@dataclass(frozen=True, kw_only=True)
class ListOptions(ClusterOptions):
    all_namespaces: bool
    selector: str | None

    def scope(self, source: Source) -> str | None:
        return None if self.all_namespaces else self.namespace(source)

    def label_selector(self) -> Obj:
        try:
            return parse_selector(self.selector or "")
        except RaykueueError as error:
            raise click.UsageError(f"--selector: {error}") from None


@dataclass(frozen=True, kw_only=True)
class ManifestOptions(ClusterOptions):
    files: Sequence[str]
    recursive: bool
    mode: Sequence[str]
    default_weight: str | None
    offline: bool
    kueue_version: str | None
    feature_gates: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.offline and self.snapshot:
            raise click.UsageError("--offline and --snapshot cannot be used together")

    def source(self) -> Source:
        release = release_in(f"{self.kueue_version}.0") if self.kueue_version else None
        if self.kueue_version and not (release and release >= OLDEST):
            message = f"{self.kueue_version!r} is not a release from {OLDEST} on, such as 0.14.2"
            raise click.UsageError(f"--kueue-version: {message}")
        if not re.fullmatch(r"(\w+=(true|false),? ?)*", gates := self.feature_gates or ""):
            raise click.UsageError(
                "--feature-gates takes NAME=true or NAME=false, with commas between"
            )
        source = Source() if self.offline else super().source()
        source.blank = ClusterState(
            kueue_release=release,
            kueue_gates=gates_in(f"--feature-gates={gates}"),
            has_whole_objects=not self.snapshot,
        )
        return source
