"""Traces of past work, replayed under the queues as they are or might be."""
