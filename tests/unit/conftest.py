import itertools
import json
from typing import NamedTuple

import pytest

from kubectl_raykueue.main import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)

    @property
    def items(self):
        return self.data["items"]


@pytest.fixture
def plugin(capsys):
    def call(*arguments):
        status = run([str(each) for each in arguments])
        return Ran(status, *capsys.readouterr())

    return call


@pytest.fixture
def saved(tmp_path):
    """Writes objects to a new file, as a List."""
    serial = itertools.count()

    def save(*objects):
        path = tmp_path / f"objects-{next(serial)}.json"
        path.write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1)
        )
        return path

    return save
