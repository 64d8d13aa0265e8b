"""Cohort trees, as data and as text: for each tree its shares, and then its quota."""

from collections.abc import Iterator, Sequence

from kubectl_raykueue.printing.terminal import Styled, Table, Text, is_terminal, say, say_wrapped
from kubectl_raykueue.standings import PairFilter, Standings
from raykueue.kueue.local_queues import Pair
from raykueue.kueue.shares import INFINITE_SHARE
from raykueue.kueue.tree import Node
from raykueue.objects import Obj
from raykueue.quantity import format_amount, format_nanos, readable_amount, readable_nanos

_DEEPEST_DRAWN = 6
# Past this many nodes, each tree shows only the resources that are contended in it.
_MOST_IN_FULL = 30
_BAR_CELLS = 10
_LEGEND = (
    "SIBLINGS and OVERALL are the weight as a percentage. SHARE is current borrowing, in "
    "thousandths of what can be lent, divided by weight: the lowest is served first. FREE is what "
    "could start now, borrowing included."
)

# A node, and its name with the branches that lead to it.
_Line = tuple[Node, str]


def figures_of(node: Node, pair: Pair) -> dict[str, int | None]:
    """Under a cycle there is no root, and so nothing is available."""
    return {
        "nominal": node.quota(pair).nominal,
        "subtree": node.subtree.get(pair, 0),
        "used": node.usage.get(pair, 0),
        "borrowed": node.borrowed(pair),
        "available": None if node.cycle else node.available(pair),
        "maximum": None if node.cycle else node.maximum[pair],
        "borrowingLimit": node.quota(pair).borrowing_limit,
        "lendingLimit": node.quota(pair).lending_limit,
    }


def node_item(standings: Standings, node: Node, only: PairFilter) -> Obj:
    share, parts = standings.shares.get(node), standings.weight_parts.get(node)
    return {
        "kind": node.kind,
        "name": node.name,
        "parent": node.holder.parent or None,
        "implicit": node.implicit,
        "weight": None if node.implicit else format_nanos(node.holder.weight_nanos),
        "percentOfSiblings": round(100 * parts.of_siblings, 2) if parts else None,
        "percentOverall": round(100 * parts.overall, 2) if parts else None,
        "weightedShare": share.weighted if share else None,
        "reportedShare": node.holder.reported_share,
        "dominantResource": share.dominant_resource if share else None,
        "pending": node.pending,
        "underCycle": bool(node.cycle),
        "notes": list(standings.remarks(node)),
        "resources": [
            {
                "flavor": pair[0],
                "name": pair[1],
                **{
                    key: None if amount is None else format_amount(pair[1], amount)
                    for key, amount in figures_of(node, pair).items()
                },
            }
            for pair in filter(only.keeps, node.pairs)
        ],
    }


def share_text(standings: Standings, node: Node) -> str:
    share = standings.shares.get(node)
    if not (share and node.parent):
        return ""
    number = "infinite" if share.weighted == INFINITE_SHARE else str(share.weighted)
    return (
        f"{number} {share.dominant_resource.rpartition('/')[2]}"
        if share.dominant_resource
        else number
    )


def percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


class TreePrinter:
    def __init__(
        self, standings: Standings, only: PairFilter, wide: bool, with_headers: bool
    ) -> None:
        self._standings = standings
        self._only = only
        self._wide = wide
        self._with_headers = with_headers
        self._left_out = False

    def print(self, tops: Sequence[Node]) -> None:
        loners = [top for top in tops if top.kind != "Cohort" and not top.parent]
        sections = [[top] for top in tops if top.kind == "Cohort" or top.parent]
        size = sum(1 for top in tops for _ in top.walk())
        in_full = self._wide or bool(self._only.resources) or size <= _MOST_IN_FULL
        for section in filter(None, [*sections, loners]):
            if section is loners and self._with_headers:
                say(Styled("Queues with no cohort, which neither lend nor borrow:", "bold"))
            lines = [line for top in section for line in _drawn(top)]
            self._print_shares(lines)
            for pair in self._pairs(lines, in_full):
                self._print_quota(section, pair)
        if self._standings.fair_sharing is False:
            say(
                "Fair sharing is off in Kueue's configuration, so weights and shares have "
                "no effect."
            )
        if self._left_out:
            say(
                "Only each tree's contended resources are shown. For the rest, use "
                "--resource or -o wide."
            )
        if self._with_headers:
            say_wrapped("", _LEGEND)

    def _print_shares(self, lines: Sequence[_Line]) -> None:
        standings = self._standings
        rows: list[list[Text]] = []
        for node, drawn in lines:
            parts = standings.weight_parts.get(node)
            rows.append(
                [
                    Styled(drawn, "bold" if node.kind == "Cohort" else ""),
                    node.kind,
                    "-" if node.implicit else readable_nanos(node.holder.weight_nanos),
                    *(map(percent, parts) if parts else "--"),
                    share_text(standings, node) or "-",
                    str(node.pending),
                ]
            )
        headers = ["NAME", "KIND", "WEIGHT", "SIBLINGS", "OVERALL", "SHARE", "PENDING"]
        Table(headers, self._with_headers).print(rows)
        for node, _ in lines:
            for remark in standings.remarks(node):
                say_wrapped("* ", f"{node.name} {remark}.")
        say()

    def _pairs(self, lines: Sequence[_Line], in_full: bool) -> list[Pair]:
        pairs = {pair for node, _ in lines for pair in node.pairs if self._only.keeps(pair)}
        if pairs and not in_full:
            top, shares = lines[0][0], self._standings.shares
            fullest = max(
                sorted(pairs),
                key=lambda pair: (
                    top.usage.get(pair, 0) / (top.subtree.get(pair) or 1),
                    "/" in pair[1],
                ),
            )
            contended = {
                fullest[1],
                *(shares[node].dominant_resource for node, _ in lines if node in shares),
            }
            self._left_out |= any(resource not in contended for _, resource in pairs)
            pairs = {pair for pair in pairs if pair[1] in contended}
        return sorted(pairs, key=lambda pair: ("/" not in pair[1], pair[1], pair[0]))

    def _print_quota(self, tops: Sequence[Node], pair: Pair) -> None:
        headers = ["OWN", "SUBTREE", "USED", "BORROWED", "FREE"]
        headers += ["MAXIMUM", "MAY BORROW", "MAY LEND"] if self._wide else []
        rows = []
        for node, drawn in (line for top in tops for line in _drawn(top, pair)):
            if _has(node, pair):
                amounts = list(figures_of(node, pair).values())[: len(headers)]
                cells = (
                    "-" if each is None else readable_amount(pair[1], each) for each in amounts
                )
                rows.append([drawn, *cells, _bar(node, pair) if is_terminal() else ""])
        title = f"{pair[1]} on {pair[0]}"
        if not self._with_headers:
            rows = [[*row, title] for row in rows]
            headers.append("")
        Table([title, *headers, ""], self._with_headers).print(rows)
        say()


def _has(node: Node, pair: Pair) -> bool:
    return pair in node.subtree or pair in node.usage


def _drawn(top: Node, pair: Pair | None = None) -> Iterator[_Line]:
    """With a pair, only the branches that have it."""
    stack = [(top, "", "", 0)]
    while stack:
        node, trunk, branch, depth = stack.pop()
        level = f"[{depth}] " if depth > _DEEPEST_DRAWN else ""
        loop = f" (cycle: under {node.holder.parent})" if node.cycle and not node.parent else ""
        yield node, f"{trunk}{branch}{level}{node.name}{loop}"
        if depth < _DEEPEST_DRAWN:
            trunk += {"├─ ": "│  ", "└─ ": "   "}.get(branch, "")
        children = [child for child in node.children if not pair or _has(child, pair)]
        for child in reversed(children):
            stack.append((child, trunk, "└─ " if child is children[-1] else "├─ ", depth + 1))


def _bar(node: Node, pair: Pair) -> Text:
    """Quota in use, then what is borrowed or idle."""
    quota, used = node.subtree.get(pair, 0), node.usage.get(pair, 0)
    if used > quota:
        own = min(_BAR_CELLS * quota // used, _BAR_CELLS - 1)
        return Styled("█" * own + "+" * (_BAR_CELLS - own), "yellow")
    filled = -(-_BAR_CELLS * used // quota) if quota else 0
    return Styled("█" * filled + "░" * (_BAR_CELLS - filled), "green") if quota else ""
