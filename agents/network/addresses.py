"""Which addresses may be connected to: public ones, and those that `web.allow_private` lists."""

from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from agents.tools.errors import ToolError
from config.settings.tools import Exemption

# `is_global` is not enough: its answers differ between Python's patch releases.
_NOT_PUBLIC = tuple(
    ip_network(network)
    for networks in (
        "0.0.0.0/8 127.0.0.0/8",  # this machine
        "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10",  # private, and carriers' NAT
        "169.254.0.0/16 168.63.129.16/32",  # link-local, and Azure's service for its machines
        "192.0.0.0/24 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4",  # special, multicast, reserved
        "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20",  # for examples
        "2001::/23 2002::/16 192.88.99.0/24",  # Teredo and 6to4, which wrap an IPv4 address
    )
    for network in networks.split()
)
_IPV6_UNICAST = ip_network("2000::/3")
"""Loopback, local, multicast, IPv4-mapped and NAT64 addresses all lie outside it."""


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


class AddressRules:
    def __init__(self, allow_private: Iterable[str]) -> None:
        self._exemptions = [Exemption.parse(entry) for entry in allow_private]

    def allow(self, host: str, address: str, port: int) -> bool:
        """Returns True if the address may be connected to.

        `host` is the URL's host, which resolved to `address`.
        """
        try:
            return is_public(ip_address(address)) or self.lists(host, address, port)
        except ValueError:
            return False

    def lists(self, host: str, address: str, port: int) -> bool:
        """Returns True if `web.allow_private` lists the host or the address that it resolved to."""
        try:
            ip = ip_address(address)
        except ValueError:
            return False
        name = host.lower().removesuffix(".")
        return any(
            each.place == name if isinstance(each.place, str) else ip in each.place
            for each in self._exemptions
            if each.port in (None, port)
        )

    def is_private(self, host: str) -> bool:
        """Returns True for a host that is known not to be public, without looking it up."""
        try:
            return not is_public(ip_address(host))
        except ValueError:
            return any(each.place == host.lower().removesuffix(".") for each in self._exemptions)

    def is_forbidden_literal(self, host: str, port: int) -> bool:
        """Returns True if the host is written as an address that may not be connected to."""
        try:
            ip_address(host)
        except ValueError:
            return False
        return not self.allow(host, host, port)

    def refuse_forbidden_literal(
        self, url: URL, error: Callable[[str], Exception] = ToolError
    ) -> None:
        """Raises `error` for such a host, so that nobody is asked to trust it or sent to it."""
        if self.is_forbidden_literal(url.raw_host or "", url.port or 0):
            raise error(self.refusal(url))

    @staticmethod
    def refusal(url: URL) -> str:
        """The words omit the resolved address, which would reveal the owner's network."""
        return (
            f"Refused: {url.host_subcomponent}:{url.port} is not a public address, and "
            "`web.allow_private` does not list it. Only an owner can add it, in the config file."
        )
