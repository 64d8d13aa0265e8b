"""A server's command line, on which each flag is also a variable and a mistake costs one line."""

import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

import click

from raykueue.errors import RaykueueError
from raykueue.logs import forward_library_logs
from raykueue.text import printable


def setting(flag: str, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    variable = "RAYKUEUE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, show_default=True, **options)


def parsed_by(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except RaykueueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def bound(host: str, port: int) -> socket.socket:
    """Bind to the address, or with none to every address of IPv4 and IPv6.

    The socket does not listen yet, so that callers are refused and not left waiting while we start.
    """
    is_both = not host and socket.has_dualstack_ipv6()
    listener = socket.socket(socket.AF_INET6 if ":" in host or is_both else socket.AF_INET)
    if is_both:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        message = f"cannot listen on --host {host} --port {port}: {error.strerror}"
        raise RaykueueError(message) from None
    return listener


def run_server(command: click.Command) -> None:
    forward_library_logs()
    # uvicorn raises the signal again once it has drained, and a clean stop is no failure.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    try:
        command.main(standalone_mode=False)
    except click.UsageError as error:
        print(f"error: {printable(error.format_message())}", file=sys.stderr)
        sys.exit(2)
    except RaykueueError as error:
        sys.exit(f"error: {printable(str(error))}")
