"""The flag `usage --by`."""

import click

from raykueue.text import did_you_mean, listed, shown

# The members of the report's `Key`, which is too slow to import at every start.
KEYS = ("namespace", "queue", "cohort", "flavor", "user", "job")


def keys_in(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in KEYS:
            hint = did_you_mean(name, KEYS) or f"; the keys are {listed(KEYS)}"
            raise click.UsageError(f"--by: {shown(name)} is not a key{hint}")
    return list(dict.fromkeys(names))


def _completions(_context: click.Context, _flag: click.Parameter, typed: str) -> list[str]:
    *given, last = typed.split(",")
    return [",".join([*given, key]) for key in KEYS if key.startswith(last) and key not in given]


by = click.option(
    "--by",
    metavar="KEY[,KEY...]",
    default="namespace",
    show_default=True,
    shell_complete=_completions,
    help=f"What each row is for: one or more of {listed(KEYS)}.",
)
