"""This module replays several policies side by side, on the machine's cores."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Mapping, Sequence

import orjson

from kubectl_raykueue import progress
from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.printing.policies import Patch, print_comparison
from raykueue.errors import RaykueueError
from raykueue.forecast.replaying import suggestions
from raykueue.forecast.replaying.comparison import Score, score_of
from raykueue.forecast.replaying.replay import replay
from raykueue.forecast.replaying.traces import TracedJob
from raykueue.state.cluster_state import ClusterState
from raykueue.text import counted

# Each process inherits it, as a state is too large to send.
_score_at: Callable[[int], Score]


def compare(
    states: Mapping[str, ClusterState],
    jobs: Sequence[TracedJob],
    notes: Sequence[str],
    output: str | None,
) -> None:
    scores = dict(zip(states, _scores(list(states.values()), jobs), strict=True))
    print_comparison(scores, {}, notes, output)


def offer_suggestions(
    state: ClusterState, jobs: Sequence[TracedJob], notes: Sequence[str], options: ClusterOptions
) -> None:
    if len(jobs) < suggestions.FEWEST_JOBS:
        raise RaykueueError(
            f"--suggest needs at least {suggestions.FEWEST_JOBS} jobs, to search on some and judge "
            f"on the rest, and the trace has {len(jobs)}"
        )

    def judge(changes: Sequence[suggestions.Change], part: Sequence[TracedJob]) -> list[Score]:
        return _scores([suggestions.changed(state, change) for change in changes], part)

    found = suggestions.suggest(state, jobs, judge)
    scores, patches = {"today": found.today}, {}
    offered = sorted(found.offered.items(), key=lambda pair: pair[1].mean_wait)
    for name, (change, score) in zip("ABCDEFGH", offered, strict=False):
        commands = [
            options.kubectl(
                ["patch", f"{kind.lower()}/{member}", "--type=json", "-p", _text(patch)]
            )
            for (kind, member), (_, patch) in suggestions.patched(state, change).items()
        ]
        scores[name] = score
        patches[name] = Patch(sorted(map(str, change)), list(filter(None, commands)))
    method = (
        f"{counted(found.tried, 'change')} of policy were tried on the first {found.searched_jobs} "
        f"jobs. These figures are from the other {len(jobs) - found.searched_jobs}, which the "
        "search did not see."
    )
    verdict = [] if patches else ["Nothing that was tried beats today's policy."]
    if patches and not any(score.beats(found.today) for _, score in offered):
        verdict = ["Nothing beats today's policy on every count, so each of these is a trade."]
    print_comparison(scores, patches, [*verdict, method, *notes], options.output)


def _text(patch: object) -> str:
    return orjson.dumps(patch).decode()


def _scores(states: Sequence[ClusterState], jobs: Sequence[TracedJob]) -> list[Score]:
    def score_at(index: int) -> Score:
        return score_of(states[index], replay(states[index], jobs))

    workers = max(1, min(len(states), os.cpu_count() or 1))
    with multiprocessing.get_context("fork").Pool(workers, _begin, [score_at]) as pool:
        results = [pool.apply_async(_run, [index]) for index in range(len(states))]
        for result in progress.counting(results, "Replaying policy"):
            progress.wait_until(result.ready, result.wait)
        return [result.get() for result in results]


def _begin(score_at: Callable[[int], Score]) -> None:
    global _score_at
    _score_at = score_at
    # Ctrl-C reaches every process, and the first one ends the others.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.enable()


def _run(index: int) -> Score:
    return _score_at(index)
