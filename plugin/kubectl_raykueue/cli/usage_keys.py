"""The value of `usage --by`."""

import click

from raykueue.text import did_you_mean, listed, shown
from raykueue.views.usage_report import Key


def keys_in(text: str) -> tuple[Key, ...]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in list(Key):
            hint = did_you_mean(name, Key) or f"; the keys are {listed(Key)}"
            raise click.UsageError(f"--by: {shown(name)} is not a key{hint}")
    return tuple(map(Key, dict.fromkeys(names)))
