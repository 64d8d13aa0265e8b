"""The ways in which the model spares itself work that Kueue would do.

Each gives just what the long way gives. A seeded test runs random clusters with none, with
all, with some, and with each alone.
"""

from enum import Flag, auto


class Shortcut(Flag):
    # Members are compared by identity, and a Flag's own hash is slow enough to show in a profile.
    __hash__ = object.__hash__

    NONE = 0
    # An assignment is remembered until work starts or stops. See `assignments.py`.
    KNOWN_ASSIGNMENTS = auto()
    # Work that asks for more than preemption could free is not tried. See `fit_bounds.py`.
    FIT_BOUNDS = auto()
    # Cycles in which nothing can happen are not run. See `failing_cycles.py`.
    FAILING_CYCLES = auto()
    # Jobs that differ only in what is plentiful share one answer. See `equivalence.py`.
    EQUIVALENCE = auto()
    # The room on each node is counted again only where it has changed. See `topology/rooms.py`.
    KNOWN_ROOM = auto()
    # The victims for the one resource that is scarce serve the whole job. See `flavor_assigner.py`.
    KNOWN_VICTIMS = auto()
    # Queues whose share is too low to lose any work are not searched. See `fair_ordering.py`.
    LOW_SHARES = auto()
    # Work that finds no victims for its one scarce resource is sure to fail. See `failures.py`.
    FAILED_CLAIMS = auto()
    # A head that is sure to fail, and bears on no other, is not tried. See `assignments.py`.
    UNNOTICED_HEADS = auto()
    # A queue whose share no victim would leave high enough is passed over whole. See `fair.py`.
    KNOWN_LOSSES = auto()
    # Only the queues whose usage has changed are put in order again. See `share_order.py`.
    KNOWN_ORDER = auto()
    # A queue's candidates are listed again only once its holders change. See `search.py`.
    KNOWN_CANDIDATES = auto()
    # Work kept waiting by holders that never end needs no run. See `endless_holders.py`.
    ENDLESS_HOLDERS = auto()
    ALL = (
        KNOWN_ASSIGNMENTS
        | FIT_BOUNDS
        | FAILING_CYCLES
        | EQUIVALENCE
        | KNOWN_ROOM
        | KNOWN_VICTIMS
        | LOW_SHARES
        | FAILED_CLAIMS
        | UNNOTICED_HEADS
        | KNOWN_LOSSES
        | KNOWN_ORDER
        | KNOWN_CANDIDATES
        | ENDLESS_HOLDERS
    )
