"""`history` lists what ran and how it ended, deleted or not."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import click

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.periods import bounds
from kubectl_raykueue.cli.references import Reference, parse_references
from kubectl_raykueue.printing.history import gaps_in_words, print_records
from kubectl_raykueue.printing.terminal import is_data, no_resources, notify
from raykueue.history.records import DELETED
from raykueue.kueue.workloads import State
from raykueue.text import did_you_mean, listed, shown

_STATES = {state.lower(): str(state) for state in (*State, DELETED) if state != State.UNKNOWN}
_LATEST = 100


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    reference: Sequence[str]
    all_namespaces: bool
    since: str | None
    until: str | None
    mine: bool
    state: Sequence[str]
    limit: int | None


def run(options: Options) -> int:
    (kind, name), *others = parse_references(options.reference) or [Reference("", "")]
    if others:
        raise click.UsageError("name one job, as NAME, KIND/NAME or KIND NAME, or one KIND")
    since, until = bounds(options.since, options.until, datetime.now(UTC))
    states = ",".join(_state_named(word) for words in options.state for word in words.split(","))
    source = options.source()
    history = source.history()
    scope = None if options.all_namespaces else options.namespace(source)
    # Whoever names a period wants all of it.
    limit = options.limit if options.limit is not None or since else _LATEST
    records, has_more, gaps = history.records(
        scope,
        limit,
        kind=kind,
        name=name,
        user=source.user() if options.mine else None,
        states=states,
        since=since,
        until=until,
    )
    print_records(
        records, gaps, options.output, with_namespace=not scope, with_headers=not options.no_headers
    )
    if not (records or is_data(options.output)):
        no_resources(scope)
    if has_more:
        notify([f"these are the newest {len(records)}; --limit 0 gives all"])
        gaps = [gap for gap in gaps if gap.end > records[-1].created]
    notify(gaps_in_words(gaps))
    return 0


def _state_named(word: str) -> str:
    if not (state := _STATES.get(word.strip().lower())):
        hint = did_you_mean(word, _STATES.values()) or f"; they are {listed(_STATES.values())}"
        raise click.UsageError(f"--state: {shown(word)} is not a state{hint}")
    return state
