from datetime import UTC, datetime, timedelta

import pytest

from raykueue_certs.issuing import certificates_in, vouches_for
from raykueue_certs.renewal import renewed

START = datetime(2026, 1, 1, tzinfo=UTC)
HOSTS = ["raykueue-webhook.raykueue-system.svc", "127.0.0.1"]
FIRST = renewed({}, HOSTS, b"", START)


def changed(data):
    return {key for key in data if data[key] != FIRST[key]}


def trusts(bundle, leaf):
    return any(vouches_for(ca, certificates_in(leaf)[0], HOSTS) for ca in certificates_in(bundle))


@pytest.mark.parametrize(
    ("days", "keys"),
    [(0, set()), (240, set()), (250, {"tls.crt", "tls.key"}), (2500, set(FIRST))],
)
def test_renewal_comes_with_a_third_of_the_life_left(days, keys):
    data = renewed(FIRST, HOSTS, FIRST["ca.crt"], START + timedelta(days=days))
    assert changed(data) == keys
    assert trusts(data["ca.crt"], data["tls.crt"])


@pytest.mark.parametrize("key", FIRST)
def test_corruption_is_mended_and_the_leaf_being_served_stays_trusted(key):
    data = renewed(FIRST | {key: b"junk"}, HOSTS, FIRST["ca.crt"], START)
    assert trusts(data["ca.crt"], data["tls.crt"])
    assert trusts(data["ca.crt"], FIRST["tls.crt"])
    assert renewed(data, HOSTS, data["ca.crt"], START) == data


def test_a_replaced_ca_is_dropped_after_the_overlap():
    rolled = renewed({}, HOSTS, FIRST["ca.crt"], START)
    later = renewed(rolled, HOSTS, rolled["ca.crt"], START + timedelta(minutes=61))
    assert not trusts(later["ca.crt"], FIRST["tls.crt"])
    assert later["tls.crt"] == rolled["tls.crt"]


def test_a_new_host_gets_a_new_leaf():
    assert changed(renewed(FIRST, [*HOSTS, "other"], b"", START)) == {"tls.crt", "tls.key"}
