"""A field that an answer reads and the table lacks would read as empty in a watch or a snapshot.

Each object here notes every path that is looked up in it, whether or not anything is there.
"""

import pytest

from kubectl_raykueue.formats.documents import read_bytes, saved_objects
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.why import why
from raykueue.k8s.objects import FACTS, text_at
from raykueue.k8s.resources import QUEUEABLE
from raykueue.reads.fields import FIELDS
from raykueue.reads.shapes import ANY_KEY
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.nodes import nodes_in
from raykueue.state.other_work import all_work
from raykueue.state.runs import runs_of
from raykueue.state.work import joined_work
from raykueue.views.capacity import flavor_capacities
from raykueue.views.queues import queue_reports
from raykueue.watch.goals import Goal, is_reached
from raykueue.watch.held_limits import held_limit
from tests.core.reads.test_trimming import CASES, CLUSTERS
from tests.support.states import state_of

RAY = [resource.kind for resource in QUEUEABLE]


class Noting(dict):
    def __init__(self, value, shape, path, missing):
        super().__init__(value)
        self._shape, self._path, self._missing = shape, path, missing

    def _note(self, key):
        shape = self._shape.get(key, self._shape.get(ANY_KEY))
        if shape is None and key != FACTS:
            self._missing.add(f"{self._path}.{key}")
        return shape

    def __getitem__(self, key):
        shape = self._note(key)
        return noting(super().__getitem__(key), shape, f"{self._path}.{key}", self._missing)

    def get(self, key, default=None):
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self, key):
        self._note(key)
        return super().__contains__(key)


def noting(value, shape, path, missing):
    if isinstance(value, dict) and isinstance(shape, dict):
        return Noting(value, shape, path, missing)
    if isinstance(value, list) and isinstance(shape, list):
        return [noting(item, shape[0], f"{path}[]", missing) for item in value]
    return value


def shape_of(kind):
    """Ray's kinds share their readers, which look for one kind's fields in the others too."""
    if kind not in RAY:
        return FIELDS[kind]
    parts = {part: {} for part in ("spec", "status")}
    for other in (*RAY, kind):
        parts = {part: shape | FIELDS[other][part] for part, shape in parts.items()}
    return FIELDS[kind] | parts


def read_by(answer, objects):
    missing = set()
    kept = [trim_for_watch(obj) for obj in objects if obj["kind"] in FIELDS]
    answer(state_of([noting(obj, shape_of(obj["kind"]), obj["kind"], missing) for obj in kept]))
    return missing


def every_answer(state):
    diagnoser = Diagnoser(state)
    for work in all_work(state, None):
        why(diagnoser, work)
        held_limit(state, work)
        is_reached(Goal.FINISHED, diagnoser.chains.of(work))
    for workload in state.workloads:
        list(runs_of(state, workload))
    list(queue_reports(state, list(state.local_queues.values())))
    list(flavor_capacities(state, nodes_in(state)))


@pytest.mark.parametrize(
    "cluster",
    [*CLUSTERS, CASES / "real/mixed.json"],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_answers_read_only_the_fields_of_the_table(cluster):
    _, objects = saved_objects(str(cluster), read_bytes(str(cluster), 2**30))
    assert read_by(every_answer, objects) == set()


def test_a_field_that_is_not_in_the_table_is_noticed_even_where_it_is_absent():
    def answer(state):
        for work in joined_work(state, None):
            text_at(work.obj, "spec", "entrypoint")

    job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "a"}, "spec": {}}
    assert read_by(answer, [job]) == {"RayJob.spec.entrypoint"}
