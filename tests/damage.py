"""Objects with fields missing, or of the wrong type."""

import copy

from raykueue.objects import dig

_JUNK = [None, "", "text", 7, -0.5, True, [], {}, [None], [[]], {"name": []}, {"rayNodeType": "x"}]


def damaged(obj, chance, spare=()):
    """The kind is left whole, and so is the path `spare`."""
    obj = copy.deepcopy(obj)
    for _ in range(chance.randrange(4)):
        paths = [path for path in _paths(obj) if path not in (("kind",), spare[: len(path)])]
        *parent, key = chance.choice(paths or [("x",)])
        if chance.random() < 0.3 and dig(obj, *parent, key) is not None:
            del dig(obj, *parent)[key]
        else:
            dig(obj, *parent)[key] = copy.deepcopy(chance.choice(_JUNK))
    return obj


def _paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from _paths(value[key], (*path, key))
