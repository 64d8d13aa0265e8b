"""Objects with fields missing, or of the wrong type."""

import copy

from raykueue.k8s.objects import dig

_JUNK = [None, "", "text", 7, -0.5, True, [], {}, [None], [[]], {"name": []}, {"rayNodeType": "x"}]


def damaged(obj, chance, spare=()):
    """The kind is left whole, and so is the path `spare`."""
    obj = copy.deepcopy(obj)
    for _ in range(chance.randrange(4)):
        paths = [path for path in paths_of(obj) if path not in (("kind",), spare[: len(path)])]
        *parent, key = chance.choice(paths or [("x",)])
        if chance.random() < 0.3 and dig(obj, *parent, key) is not None:
            del dig(obj, *parent)[key]
        else:
            dig(obj, *parent)[key] = copy.deepcopy(chance.choice(_JUNK))
    return obj


def paths_of(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_of(value[key], (*path, key))


def slipped(obj, chance):
    """One slip of the kind that people make. Returns the object, and words for what was done."""
    obj = copy.deepcopy(obj)
    *above, key = chance.choice(list(paths_of(obj)))
    parent, how = dig(obj, *above), chance.choice(["misspell", "drop", "retype", "move", "edit"])
    value = parent[key]
    if how == "misspell" and isinstance(key, str):
        parent[chance.choice([key[:-1] or "x", key + "s", key.upper()])] = parent.pop(key)
    elif how == "drop":
        del parent[key]
    elif how == "move" and above and isinstance(key, str) and isinstance(above[-1], str):
        dig(obj, *above[:-1])[key] = parent.pop(key)
    elif how == "edit" and isinstance(value, str):
        parent[key] = chance.choice([value.upper(), f"{value}B", f"{value} ", "", "$VALUE"])
    elif how == "edit" and isinstance(value, list) and value:
        value.append(value[0])
    elif isinstance(value, dict | list):
        parent[key] = [value] if isinstance(value, dict) else next(iter(value), "none")
    else:
        parent[key] = chance.choice([str(value), 7, -1, 1.5, 2**31, True, None, [value]])
    return obj, f"{how} {[*above, key]}"
