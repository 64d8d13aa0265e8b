"""A comparison of policies as a table, as data, as CSV and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kubectl_raykueue.printing.figures import hours, length_of
from kubectl_raykueue.printing.terminal import (
    Styled,
    Table,
    is_data,
    notify,
    print_csv,
    print_data,
    say,
    say_wrapped,
)
from raykueue.forecast.replaying.comparison import Score, Team, is_within_precision, ranked
from raykueue.history.spans import SLICES
from raykueue.k8s.objects import Obj
from raykueue.text import listed

_HEADERS = ("RANK", "POLICY", "MEAN WAIT", "P95 WAIT", "EVICTIONS", "LOST", "USE", "NEVER ENDED")
_MOST_CURVES = 5


class Patch(NamedTuple):
    """How to try a suggested policy with `--set`, and how to apply it."""

    settings: Sequence[str] = ()
    commands: Sequence[str] = ()


def policy_items(scores: Mapping[str, Score], patches: Mapping[str, Patch] = {}) -> list[Obj]:
    in_order = [(name, group) for group in ranked(scores) for name in group]
    return [
        {
            "rank": rank,
            "name": name,
            **_figures(scores[name]),
            "use": scores[name].use,
            "neverEnded": scores[name].unfinished,
            "unit": scores[name].unit,
            "settled": not scores[name].has_loop,
            "tooCloseTo": [other for other in group if other != name],
            "queues": [
                {"name": queue, "jobs": team.jobs} | _figures(team)
                for queue, team in scores[name].teams.items()
            ],
            "set": patches.get(name, Patch()).settings,
            "patch": patches.get(name, Patch()).commands,
        }
        for rank, (name, group) in enumerate(in_order, 1)
    ]


def print_comparison(
    scores: Mapping[str, Score],
    patches: Mapping[str, Patch],
    notes: Sequence[str],
    output: str | None,
) -> None:
    items = policy_items(scores, patches)
    notes = [*_cautions(scores), *notes]
    scores = {item["name"]: scores[item["name"]] for item in items}
    rows = [[str(rank), name, *_cells(scores[name])] for rank, name in enumerate(scores, 1)]
    legend = (
        f"LOST is the {items[0]['unit']}-hours of runs that were preempted. USE is how much "
        "of all quota went into the other runs."
    )
    if is_data(output):
        print_data({"policies": items, "notes": notes}, output)
    elif output == "csv":
        _print_csv(items)
        notify(notes)
    elif output == "html":
        _print_page(scores, patches, rows, legend, notes)
    else:
        Table(_HEADERS).print(rows)
        say_wrapped("", legend)
        for name, effects in _effects_on_today(scores).items():
            patch = patches.get(name, Patch())
            say()
            say(Styled(" ".join([name, *patch.settings]), "bold"))
            for line in effects:
                say_wrapped("  ", line)
            for command in patch.commands:
                say(f"  {command}")
        if notes:
            say()
        for note in notes:
            say_wrapped("* ", note)


def _figures(of: Score | Team) -> Obj:
    return {
        "meanWait": round(of.mean_wait, 3),
        "p95Wait": round(of.p95_wait, 3),
        "evictions": of.evictions,
        "lostHours": round(of.lost_hours, 6),
    }


def _cells(score: Score) -> list[str]:
    waits = map(length_of, (score.mean_wait, score.p95_wait))
    costs = str(score.evictions), hours(score.lost_hours)
    return [*waits, *costs, f"{score.use:.0%}", str(score.unfinished)]


def _cautions(scores: Mapping[str, Score]) -> Iterator[str]:
    for group in ranked(scores):
        if len(group) > 1:
            yield (
                f"The mean waits of {listed(group)} are closer than the replay can tell apart, so "
                "evictions, lost hours and use rank them."
            )
    if looping := [name for name, score in scores.items() if score.has_loop]:
        yield f"Under {listed(looping)}, Kueue would preempt work in a circle."


def _effects_on_today(scores: Mapping[str, Score]) -> dict[str, list[str]]:
    """Return who gains and who loses under each policy, if today's is there to compare with."""
    return {
        name: list(_effects(score, scores["today"])) or ["No team fares differently."]
        for name, score in scores.items()
        if name != "today" and "today" in scores
    }


def _effects(score: Score, today: Score) -> Iterator[str]:
    for name in sorted(score.teams.keys() & today.teams.keys()):
        before, after = today.teams[name], score.teams[name]
        changes = []
        if not is_within_precision(before.mean_wait, after.mean_wait):
            way = "falls" if after.mean_wait < before.mean_wait else "rises"
            waits = f"{length_of(before.mean_wait)} to {length_of(after.mean_wait)}"
            changes.append(f"its mean wait {way} from {waits}")
        if after.evictions != before.evictions:
            lost = f"{hours(after.lost_hours)} {score.unit}-hours"
            changes.append(
                f"evictions go from {before.evictions} to {after.evictions}, losing {lost}"
            )
        if changes:
            yield f"{name}: {', and '.join(changes)}."


def _print_csv(items: Sequence[Obj]) -> None:
    """Print a row for each policy, with no queue, and then one for each of its queues."""
    of_each = "meanWait", "p95Wait", "evictions", "lostHours", "use", "neverEnded"
    rows: list[list[object]] = [["rank", "policy", "clusterQueue", *of_each, "set"]]
    for item in items:
        for queue, figures in [("", item), *((team["name"], team) for team in item["queues"])]:
            cells = (figures.get(key, "") for key in of_each)
            rows.append([item["rank"], item["name"], queue, *cells, " ".join(item["set"])])
    print_csv(rows)


def _print_page(
    scores: Mapping[str, Score],
    patches: Mapping[str, Patch],
    rows: Sequence[Sequence[str]],
    legend: str,
    notes: Sequence[str],
) -> None:
    from kubectl_raykueue.printing.page import Page

    page = Page("Policies compared", notes)
    page.add_table(_HEADERS, rows, legend, named=1)
    for name, effects in _effects_on_today(scores).items():
        patch = patches.get(name, Patch())
        page.add_section(name, [*patch.settings, *effects], patch.commands)
    # A policy's own name is too long for a chart.
    short = {
        name if len(name) < 12 else f"rank {rank}": score
        for rank, (name, score) in enumerate(scores.items(), 1)
        if rank <= _MOST_CURVES or name == "today"
    }
    first, longest = next(iter(short.values())), max(score.length for score in short.values())
    curves: dict[str, dict[str, list[float]]] = {team: {} for team in first.teams}
    waits = {}
    for team in first.teams:
        for name, score in short.items():
            if figures := score.teams.get(team):
                curves[team][name] = _stretched(figures.curve, score.length, longest)
                waits[f"{team}, {name}"] = figures.mean_wait, figures.p95_wait
    quotas = {name: team.own_quota for name, team in scores.get("today", first).teams.items()}
    page.add_curves(
        f"{first.unit}s in use", curves, quotas, lambda index: length_of(longest * index / SLICES)
    )
    page.add_waits(waits)
    page.print()


def _stretched(curve: Sequence[float], length: float, longest: float) -> list[float]:
    """Put a replay that ended sooner on the time axis of the longest."""
    places = (int((index + 0.5) * longest / (length or 1)) for index in range(SLICES))
    return [curve[place] if place < SLICES else 0 for place in places]
