"""Which of the machine's files a sandboxed command may read. Everything here blocks."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from config.home import Home
from config.sources import named_env_file

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
# /etc is where secrets are kept, so only what programs need is named.
ETC = (
    *("alternatives", "ld.so.*", "ld-musl-*", "os-release", "debian_version", "passwd", "group"),
    *("localtime", "timezone", "locale.alias", "mime.types", "magic", "terminfo", "fonts"),
    *("hosts", "host.conf", "resolv.conf", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("python3*", "perl", "java-*-openjdk", "ImageMagick-*", "texmf", "papersize"),
)
LEFT_OUT = (
    *("/usr/local/etc", "/usr/local/var", "/usr/etc", "/usr/home", "/etc", "/home", "/root"),
    *("/proc", "/sys", "/dev", "/run", "/tmp"),
)
"""Of any folder above them. They are shown only as far as they are named themselves."""


@dataclass
class View:
    readable: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def view(extra: Iterable[str], home: Home) -> View:
    private = {_real(path) for path in _gateway_files(home)}
    left_out = private | set(map(_real, (*LEFT_OUT, "~", tempfile.gettempdir())))
    etc = (str(path) for pattern in ETC for path in Path("/etc").glob(pattern))
    names = [Path(os.path.normpath(name)) for name in (*SYSTEM, *etc, *extra)]
    shown: set[Path] = set()
    links: dict[Path, str] = {}
    for name in filter(os.path.exists, names):
        real = _real(name)
        if real not in private and private.isdisjoint(real.parents):
            shown.update(_without(real, left_out, links))
            if real != name:
                links[name] = str(real)
    taken = shown | links.keys()
    return View(
        sorted(str(path) for path in shown if shown.isdisjoint(path.parents)),
        {str(name): to for name, to in links.items() if taken.isdisjoint(name.parents)},
    )


def _without(path: Path, left_out: set[Path], links: dict[Path, str]) -> Iterator[Path]:
    """Landlock cannot take back part of a grant, so a folder is granted piece by piece."""
    if not any(path in each.parents for each in left_out):
        yield path
        return
    with suppress(OSError):
        for child in path.iterdir():
            if child.is_symlink():
                links[child] = str(child.readlink())
            elif child not in left_out:
                yield from _without(child, left_out, links)


def _gateway_files(home: Home) -> Iterator[Path]:
    yield home.root
    with suppress(OSError):  # Any of them may be a link to another place.
        yield from home.root.iterdir()
    if named := named_env_file():
        yield named
    if home.named_config:
        yield from (home.named_config, home.named_config.parent / ".env")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (never raises)
