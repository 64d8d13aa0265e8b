"""What has to be read to find Kueue's configuration and the webhook's settings."""

from collections.abc import Iterator

from raykueue.k8s import installation
from raykueue.k8s.objects import namespace_of
from raykueue.k8s.resources import CONFIG_MAPS, CRDS, DEPLOYMENTS, MUTATING_WEBHOOKS, WORKLOADS
from raykueue.state.installations import find_kueue, find_webhook
from raykueue.state.listings import Listings, Read
from raykueue.state.releases import OPERATOR_LABEL


def webhook_reads(read: Listings) -> Iterator[Read]:
    yield Read(MUTATING_WEBHOOKS, None, installation.MUTATING_CONFIGURATION, quiet=True)
    yield Read(
        CONFIG_MAPS, find_webhook(read).namespace, installation.SETTINGS_CONFIG_MAP, quiet=True
    )


def kueue_reads(read: Listings) -> Iterator[Read]:
    """The cheap places come first: the label that Kueue ships with, and its usual namespace."""
    labelled = Read(DEPLOYMENTS, labels="control-plane=controller-manager", quiet=True)
    kueue = find_kueue(read)
    yield labelled
    yield Read(CONFIG_MAPS, *kueue.config_map, quiet=True)
    if labelled in read.listings and not kueue.deployment:
        is_hidden = read.listings[labelled].hidden
        yield Read(DEPLOYMENTS, kueue.config_map[0] if is_hidden else None, quiet=True)
        if not kueue.config:
            yield from webhook_reads(read)
    if kueue.deployment and not kueue.features.known:
        yield Read(CRDS, name=WORKLOADS.full_name, quiet=True)
        yield Read(DEPLOYMENTS, namespace_of(kueue.deployment), labels=OPERATOR_LABEL, quiet=True)
