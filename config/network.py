"""Rules for reaching a server, shared by providers and channels."""

import ipaddress
import os
import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from config.home import in_a_container

DEFAULT_HUB = "https://huggingface.co"
CONTAINER_HOSTS = ("host.docker.internal", "host.containers.internal")
"""The names by which Docker and Podman let a container reach its host."""
LISTEN_WIDER = {
    11434: "start Ollama with `OLLAMA_HOST=0.0.0.0`",
    1234: "turn on LM Studio's Serve on Local Network",
}
"""How to open a model server to more than the loopback, by its usual port."""


@lru_cache(100)
def host_of(url: str) -> str:
    """Returns a configured URL's host, or "" if it has none. Every model call asks this."""
    return urlsplit(url).hostname or ""


@lru_cache(100)
def is_loopback(host: str) -> bool:
    """Returns whether a URL's host is this machine's loopback, which a proxy cannot reach."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_this_machine(host: str) -> bool:
    """Returns whether a URL's host is the loopback, or the machine that runs this container."""
    return is_loopback(host) or host in CONTAINER_HOSTS


def advice_on_unreachable(host: str, port: int | None) -> str:
    """Returns why a server on this machine may take no connection, or "" for one elsewhere."""
    if host in CONTAINER_HOSTS:
        how = LISTEN_WIDER.get(port or 0, "start the server with `--host 0.0.0.0` or the like")
        return (
            f"A container cannot reach a server that listens on its host's loopback alone, so "
            f"{how}. On Linux the container also needs `{host}:host-gateway` as an extra host."
        )
    if not is_loopback(host):
        return ""
    advice = f"Nothing listens on port {port} here, so start the server."
    if in_a_container():
        setting = f'container_host = "{CONTAINER_HOSTS[0]}"'
        advice += f" If it runs on this container's host, set `{setting}`."
    return advice


def is_known_host(name: str, names: Collection[str]) -> bool:
    """Returns whether the server should answer requests for this host name.

    Unknown names are refused because another website can point its own name at our address.
    """
    return _is_address(name) or name == "localhost" or name in names


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def proxy_for(url: str) -> str | None:
    """Returns the proxy that HTTPS_PROXY and the like name for the URL, if any.

    It raises `ValueError` if they name only proxies of a kind that we do not speak, such as SOCKS.
    Call it once for a client. aiohttp's `trust_env` would repeat the lookup for every request.
    """
    proxies, parts = getproxies_environment(), urlsplit(url)
    own, other = ("https", "http") if parts.scheme in ("https", "wss") else ("http", "https")
    host = (parts.hostname or "").removesuffix(".")
    if not (proxies.get(own) or proxies.get("all")) or is_this_machine(host):
        return None
    port = parts.port or (443 if own == "https" else 80)
    if any(_exempts(rule, host, port) for rule in re.findall(r"[^,;\s]+", proxies.get("no", ""))):
        return None
    # Desktops set ALL_PROXY to a SOCKS address beside the others. If only such an address applies,
    # the other scheme's proxy is nearer to what was meant than a direct connection is.
    for proxy in (proxies.get(name, "").strip() for name in (own, "all", other)):
        if proxy and "://" not in proxy:
            return f"http://{proxy}"
        if proxy.lower().startswith(("http://", "https://")):
            return proxy
    raise ValueError(f"only HTTP proxies are supported, so set {own.upper()}_PROXY to one")


def with_hub_proxy(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables for a child that downloads a model, with only the proxy that applies.

    Its HTTP library would fail on any proxy variable that it cannot use, even one that does not
    apply. If none that applies is usable, they all stay, so that it never connects directly.
    """
    try:
        proxy = proxy_for(os.environ.get("HF_ENDPOINT") or DEFAULT_HUB)
    except ValueError:
        return dict(variables)
    kept = {name: value for name, value in variables.items() if not name.upper().endswith("_PROXY")}
    if proxy is None:
        return kept
    return kept | {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "localhost,127.0.0.1"}


def _exempts(rule: str, host: str, port: int) -> bool:
    """Returns whether one item of NO_PROXY covers the host: a name, a pattern or a network."""
    rule = rule.lower().rpartition("://")[2].removesuffix("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", rule):
        if int(with_port[2]) != port:
            return False
        rule = with_port[1]
    rule = rule.replace("[", "").replace("]", "")
    name = rule.removeprefix("*.").strip(".")
    if _is_address(host):
        try:
            return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
        except ValueError:
            return fnmatchcase(host, name)
    if name == "<local>":
        return not re.search(r"[.:]", host)
    return fnmatchcase(host, name) or fnmatchcase(host, f"*.{name}")
