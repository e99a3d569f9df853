"""This machine's ports: those that no sandbox is granted, and which program has one."""

import os
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from longwatch.errors import Code, Forbidden
from longwatch.home import Home
from longwatch.sandbox.network.addresses import Address, is_local, own_addresses, parse, resolve
from longwatch.store.database import store_servers
from longwatch.text import one_line

_SOCKETS = Path("/proc/net/unix")


def reserve(port: int) -> socket.socket:
    """Mark a port as longwatch's own until the result is closed. Call it before serving on that port.

    The mark is an abstract socket's name, which all users' processes see and a crash can't leave behind.
    """
    mark = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if sys.platform == "linux":
        mark.bind(f"\0{_mark(port)}{os.urandom(8).hex()}")
    return mark


def require_grantable(home: Home, port: int) -> None:
    """Refuse longwatch's own port and the store's. Ask at each connection too: either may take it later."""
    marked = _SOCKETS.exists() and f"@{_mark(port)}".encode() in _SOCKETS.read_bytes()
    if marked or port == urlsplit(home.web_url).port:
        raise Forbidden(Code.OWN_PORT, "port {} is longwatch's own, so it is never allowed", port)
    hosts = _store_hosts(home, port)
    if any(not host or any(is_local(each, own_addresses()) for each in resolve(host)) for host in hosts):
        raise Forbidden(Code.OWN_PORT, "port {} is that of longwatch's store, so it is never allowed", port)


def is_store(home: Home, name: str, addresses: Collection[Address], port: int) -> bool:
    """Whether an allowed name leads to the store, on another machine."""
    return any(
        host.lower() == name or not set(resolve(host)).isdisjoint(addresses)
        for host in filter(None, _store_hosts(home, port))
    )


def program_on(port: int) -> str | None:
    """What a connection to this loopback port would reach: None if nothing, "" if another user's program."""
    import psutil

    listeners = [
        each
        for each in psutil.net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port
        if is_local(parse(each.laddr.ip), ())
    ]
    names = set()
    for pid in filter(None, (each.pid for each in listeners)):
        with suppress(psutil.Error):
            names.add(f"{one_line(psutil.Process(pid).name(), 40)} (pid {pid})")
    return ", ".join(sorted(names)) if listeners else None


def _mark(port: int) -> str:
    return f"longwatch-port-{port}-"


def _store_hosts(home: Home, port: int) -> list[str]:
    return [host for host, its_port in store_servers(home) if its_port == port]
