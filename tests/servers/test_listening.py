import socket

import pytest

from raykueue.server_cli import bound


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_an_empty_host_is_every_address(address):
    if ":" in address and not socket.has_dualstack_ipv6():
        pytest.skip("this machine has no IPv6")
    with bound("", 0) as listener:
        listener.listen()
        with socket.create_connection((address, listener.getsockname()[1])) as client:
            assert client.getpeername()[0] == address
