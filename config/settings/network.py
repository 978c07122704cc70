"""The settings of the network gate: which hosts are trusted, and the secrets for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, field_validator

from config.settings.tools import HOST_NAME
from config.settings.values import Items, Role, Table

Level = Literal["read", "write"]
"""`read` allows GET, HEAD and a git fetch. `write` allows any request."""

DEFAULT_PORTS = ("80", "443")

SECRET_NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]{0,63}$"
MIN_SECRET_CHARS = 8
"""A value is masked wherever it appears, and a shorter one would turn up in ordinary text."""

_RESERVED_VARIABLE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|SHELLOPTS|BASHOPTS|PWD|OLDPWD|CDPATH|IFS|ENV|PS[0-4]|_"
    r"|TERM|LANG|LANGUAGE|TZ|TMPDIR|TMP|TEMP|(LD|DYLD|LC|BASH|XDG|GIT_CONFIG|GIT_SSL)_.*"
    r"|PYTHON(PATH|HOME|STARTUP)|NODE_(OPTIONS|PATH)|PERL5(LIB|OPT)|RUBY(LIB|OPT)"
    r"|.*_PROXY|SSL_CERT_(FILE|DIR)|.*_(CA_BUNDLE|CA_CERTS|CAINFO|CAFILE)|PIP_CERT"
    r"|(PIP|UV)_(EXTRA_)?INDEX(_URL)?|UV_DEFAULT_INDEX|NPM_CONFIG_REGISTRY",
    re.IGNORECASE,
)
_HOST_AND_PORT = re.compile(r"(?P<name>\[.+\]|[^:]+)(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True, order=True)
class HostAccess:
    """Access to a host at a level: what a request needs, or what somebody trusts."""

    host: str
    """A name or address, with `:PORT` unless that is 80 or 443. Trust may begin it with `*.`."""
    level: Level

    def covers(self, wanted: "HostAccess") -> bool:
        is_enough = self.level == "write" or wanted.level == "read"
        return is_enough and host_matches(self.host, wanted.host)


def host_matches(pattern: str, host: str) -> bool:
    """A pattern without a port matches every port, and `*.` matches every name below it."""
    (name, port), (wanted_name, wanted_port) = split_port(pattern), split_port(host)
    if port and port not in ([wanted_port] if wanted_port else DEFAULT_PORTS):
        return False
    return wanted_name.endswith(name[1:]) if name.startswith("*.") else name == wanted_name


def split_port(host: str) -> tuple[str, str]:
    parts = _HOST_AND_PORT.fullmatch(host)
    return (parts["name"], parts["port"] or "") if parts else (host, "")


def host_pattern(text: str) -> str:
    """Returns the pattern as requests spell their host. Raises `ValueError` if it is none."""
    name, port = split_port(re.sub(r"^https?://|/$", "", text.strip().lower()))
    try:
        address = ip_address(name.strip("[]"))
        name = f"[{address}]" if address.version == 6 else str(address)
    except ValueError:
        wildcard, name = "*." if name.startswith("*.") else "", name.removeprefix("*.")
        name = name.removesuffix(".").encode("idna").decode() if name.strip(".") else ""
        if not HOST_NAME.fullmatch(name) or (port and not 0 < int(port) < 65536):
            raise ValueError(
                "must be a host with no path, such as ha.example.org, *.example.net or nas.lan:5000"
            ) from None
        name = wildcard + name
    return f"{name}:{int(port)}" if port else name


def secret_name(name: str) -> str:
    """Returns the name if commands can get a variable of that name, or raises `ValueError`."""
    if not re.fullmatch(SECRET_NAME_PATTERN, name):
        raise ValueError("must be a variable's name: up to 64 letters, digits and `_`")
    if _RESERVED_VARIABLE.fullmatch(name):
        raise ValueError("is a variable that commands need for themselves; choose another name")
    return name


def secret_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value()
    if value.startswith("# "):
        raise ValueError("starts with `#`, like a comment; fill it in")
    if not re.fullmatch(r"[ -~]*", value):
        raise ValueError("holds a line break or a non-ASCII character; copy it again")
    if re.fullmatch(r"\$[A-Z_]+|\$\{.*", value):
        raise ValueError("looks like a variable; only ${NAME} in the config file is replaced")
    if len(value) < MIN_SECRET_CHARS:
        raise ValueError(
            f"has fewer than {MIN_SECRET_CHARS} characters, so masking it would garble other text"
        )
    return secret


HostPattern = Annotated[str, AfterValidator(host_pattern)]
SecretName = Annotated[str, Field(pattern=SECRET_NAME_PATTERN), AfterValidator(secret_name)]


class NetworkSettings(Table):
    trusted_hosts: Items[HostPattern] = ()
    default_trust: bool = True
    """Whether the package indexes and a few reference sites may be read without asking."""


class SecretSettings(Table):
    value: Annotated[SecretStr, AfterValidator(secret_value)]
    hosts: Items[HostPattern]
    people: Items[str] = ()
    """Who may use it, by name or else by id. With none named, the owners may."""

    @field_validator("hosts")
    @classmethod
    def _is_not_empty(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not hosts:
            raise ValueError('must name where the secret may be sent, such as ["api.trello.com"]')
        return hosts

    def is_for(self, names: Sequence[str], role: Role | None) -> bool:
        """`names` are one person's name and ids, since the list may be older than their name."""
        if self.people:
            return any(name in self.people for name in names) and role in ("member", "owner")
        return role == "owner"
