"""Which addresses an allowed name may lead to."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

# Clouds' metadata services that are not link-local: Alibaba, Azure, Oracle, Amazon and Google.
_METADATA = (
    *("100.100.100.200", "168.63.129.16", "192.0.0.192"),  # premerge: allow published addresses
    *("fd00:ec2::/32", "fd20:ce::254"),  # premerge: allow published addresses
)
_CLOSED = tuple(map(ip_network, ("0.0.0.0/8", "240.0.0.0/4", "::/96", *_METADATA)))
_TRANSLATED = tuple(map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")))


def parse(text: str) -> Address:
    return ip_address(text.partition("%")[0])  # without an interface's name


def is_closed(address: Address, own: Collection[Address]) -> bool:
    """Whether it is this machine, its link or a metadata service. Other private addresses are open."""
    return any(
        is_local(form, own) or form.is_link_local or form.is_multicast or any(form in n for n in _CLOSED)
        for form in _forms(address)
    )


def is_local(address: Address, own: Collection[Address]) -> bool:
    return any(form.is_loopback or form.is_unspecified or form in own for form in _forms(address))


def own_addresses() -> set[Address]:
    """Read this machine's addresses afresh, since a VPN or a container can add one."""
    import psutil

    found = (each for interface in psutil.net_if_addrs().values() for each in interface)
    return {parse(each.address) for each in found if each.family in (socket.AF_INET, socket.AF_INET6)}


def resolve(name: str) -> list[Address]:
    """Give a name's addresses in the system's order, or none if it is unknown. It blocks."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(parse(str(each[4][0])) for each in found))


def _forms(address: Address) -> list[Address]:
    """The address, and any IPv4 address that it stands for."""
    if isinstance(address, IPv4Address):
        return [address]
    if any(address in network for network in _TRANSLATED):
        return [address, IPv4Address(address.packed[-4:])]
    return [address, *filter(None, [address.sixtofour])]
