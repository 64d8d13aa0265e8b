"""Prometheus metrics. No label takes a value that a caller chooses."""

import time
from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from raykueue.rules.engine import RULES, Outcome
from raykueue.rules.settings import RuleSettings
from raykueue_certs.serving import ServingCertificate
from raykueue_webhook.facts import CachedFacts

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 5)


class Metrics(Collector):
    def __init__(self, cache: CachedFacts, certificate: ServingCertificate) -> None:
        self._cache = cache
        self._certificate = certificate
        # Touched only on the event loop, so it needs none of the library's locks.
        self._reviews: Tally[tuple[str, str, str, str]] = Tally()
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.latency = Histogram(
            "raykueue_review_duration_seconds",
            "Time from a whole request to its reply.",
            ["phase"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.live_reviews = Counter(
            "raykueue_live_reviews", "Reviews that had to ask the API server.", registry=registry
        )
        self.failures = Counter(
            "raykueue_failed_requests",
            "Requests answered with an HTTP error.",
            ["code"],
            registry=registry,
        )

    def count(self, phase: str, kind: str, outcome: Outcome, settings: RuleSettings) -> None:
        results = {finding.rule: "warned" for finding in outcome.findings}
        results |= {change.rule: "changed" for change in outcome.changes}
        results |= dict.fromkeys(outcome.undecided, "undecided")
        results |= {error.rule: "denied" for error in outcome.errors}
        for rule in RULES:
            if kind in rule.APPLIES_TO and settings.modes[rule.NAME] != "off":
                self._reviews[phase, kind, rule.NAME, results.get(rule.NAME, "allowed")] += 1

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        reviews = CounterMetricFamily(
            "raykueue_reviews",
            "What each rule made of each review.",
            labels=["phase", "kind", "rule", "outcome"],
        )
        for labels, count in self._reviews.items():
            reviews.add_metric(labels, count)
        yield reviews
        age = GaugeMetricFamily(
            "raykueue_cache_age_seconds",
            "Time since the API server last confirmed a cache.",
            labels=["resource"],
        )
        for mirror in self._cache.mirrors:
            age.add_metric([mirror.resource.plural], time.monotonic() - mirror.heard_at)
        yield age
        if expires := self._certificate.expires:
            yield GaugeMetricFamily(
                "raykueue_certificate_expiry_timestamp_seconds",
                "When the certificate being served expires.",
                expires.timestamp(),
            )
