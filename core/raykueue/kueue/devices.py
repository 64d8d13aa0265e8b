"""What Kueue charges for devices that DRA provides, as in its `pkg/dra`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from raykueue.assumptions import Assumed, Assumption
from raykueue.k8s.objects import (
    NO_TIME,
    Obj,
    created_at,
    dig,
    int_at,
    list_at,
    map_at,
    name_of,
    text_at,
)
from raykueue.kueue.config import KueueConfig
from raykueue.kueue.features import Feature, Features


class Devices(Struct, frozen=True):
    """What a cluster has set up for DRA, as one namespace sees it."""

    # These are ResourceClaimTemplates, by name.
    templates: Mapping[str, Obj] = {}
    # This is the DeviceClass that provides each extended resource.
    classes: Mapping[str, str] = {}
    sees_templates: bool = False
    sees_classes: bool = False
    sees_config: bool = False


class DeviceCharge(Struct):
    """What the devices of one pod are charged."""

    counts: Counter[str]
    # Kueue would never admit it for these.
    faults: list[str] = []
    # These DeviceClasses are not in Kueue's configuration.
    unmapped: list[str] = []
    # Each of these says why Kueue may charge something else.
    doubts: list[Assumption] = []


class _Request(NamedTuple):
    device_class: str
    number: int
    has_selectors: bool


def classes_by_resource(device_classes: Iterable[Obj]) -> dict[str, str]:
    """Of several for one resource, the newest counts, and then the first by name."""
    by_name = sorted(device_classes, key=name_of, reverse=True)
    return {
        resource: name_of(obj)
        for obj in sorted(by_name, key=lambda obj: created_at(obj) or NO_TIME)
        if (resource := text_at(obj, "spec", "extendedResourceName"))
    }


def classes_shown_by(
    charges: Iterable[tuple[Collection[str], Collection[str]]], config: KueueConfig
) -> dict[str, str]:
    """Where DeviceClasses are hidden, Kueue's own charges show what provides a resource.

    Each pair has what a pod set with no claims requests, and what Kueue charged it.
    """
    by_name = {mapping.name: name for name, mapping in config.device_mappings.items()}
    classes = {}
    for requested, charged in charges:
        gone = [name for name in requested if "/" in name and name not in charged]
        new = [name for name in charged if name in by_name and name not in requested]
        if len(gone) == len(new) == 1:
            classes[gone[0]] = by_name[new[0]]
    return classes


def charge_for_claims(
    pod_spec: Obj, devices: Devices, config: KueueConfig, kueue: Features
) -> DeviceCharge:
    charge = DeviceCharge(Counter())
    claims = list_at(pod_spec, "resourceClaims")
    if not kueue.charges_devices:
        if claims and kueue.has(Feature.DRA_REJECTED_WHEN_OFF):
            charge.faults.append(f"it claims devices, and Kueue has {Feature.DRA.gate} off")
        return charge
    for claim in claims:
        name = text_at(claim, "resourceClaimTemplateName")
        if shared := text_at(claim, "resourceClaimName"):
            charge.faults.append(
                f"it names ResourceClaim {shared}, and Kueue takes only a template"
            )
        elif name in devices.templates:
            for request in _requests(devices.templates[name], charge):
                _add(charge, request, devices, config)
        elif name and devices.sees_templates:
            charge.faults.append(f'its namespace has no ResourceClaimTemplate "{name}"')
        else:
            charge.doubts.append(Assumption(Assumed.HIDDEN_CLAIM_TEMPLATE))
    return charge


def extended_resources(
    requested: Iterable[str],
    devices: Devices,
    config: KueueConfig,
    kueue: Features,
    charge: DeviceCharge,
) -> dict[str, str]:
    """Return the name that each resource is charged under, where a DeviceClass provides it."""
    if not (kueue.charges_devices and kueue.has(Feature.DRA_EXTENDED_RESOURCES)):
        return {}
    renamed = {}
    for resource in (name for name in requested if "/" in name):
        if not (device_class := devices.classes.get(resource)):
            if config.device_mappings and not devices.sees_classes:
                charge.doubts.append(Assumption(Assumed.HIDDEN_DEVICE_CLASS, resource))
            continue
        mapping = config.device_mappings.get(device_class)
        if mapping and mapping.is_by_capacity:
            charge.faults.append(
                f"{resource} is of DeviceClass {device_class}, which has to be claimed"
            )
        renamed[resource] = mapping.name if mapping else resource
    return renamed


def _requests(template: Obj, charge: DeviceCharge) -> Iterator[_Request]:
    for request in list_at(template, "spec", "spec", "devices", "requests"):
        # v1beta1 has no `exactly` around these fields.
        exactly = map_at(request, "exactly") or map_at(request)
        refused = {
            "firstAvailable": dig(request, "firstAvailable") is not None,
            "adminAccess": exactly.get("adminAccess") is True,
            "allocationMode All": exactly.get("allocationMode") == "All",
        }
        if feature := next(filter(refused.get, refused), None):
            charge.faults.append(
                f"ResourceClaimTemplate {name_of(template)} uses {feature}, which Kueue "
                f"cannot count"
            )
        else:
            yield _Request(
                text_at(exactly, "deviceClassName"),
                int_at(exactly, "count") or 1,
                bool(list_at(exactly, "selectors")),
            )


def _add(charge: DeviceCharge, request: _Request, devices: Devices, config: KueueConfig) -> None:
    name = request.device_class
    if not (mapping := config.device_mappings.get(name)):
        if devices.sees_config:
            charge.unmapped.append(name)
        else:
            charge.doubts.append(Assumption(Assumed.HIDDEN_DEVICE_MAPPING, name))
    elif mapping.is_by_capacity:
        charge.doubts.append(Assumption(Assumed.DEVICE_CAPACITY, name))
    else:
        charge.counts[mapping.name] += request.number
        if request.has_selectors:
            charge.doubts.append(Assumption(Assumed.DEVICE_SELECTOR, name))
