"""Writes a draft, and keeps what it replaces."""

import codecs
import re
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from config.access import is_barred, refusal, remedy, require_folder
from config.errors import SetupError
from config.home import Home
from config.schema import FILE_NAME, schema_text
from config.sources import Variables, read_env_files
from gateway.setup.draft import Draft
from gateway.setup.env_file import with_variable
from sessions.files import replace_durably

SCHEMA_LINE = f"#:schema ./{FILE_NAME}\n"
CONFIG_HEAD = (
    "# Tidegate's settings. Edits apply while it runs, and `tidegate doctor` checks them.\n"
    "# docs/configuration.md lists every key.\n\n"
)
ENV_HEAD = "# Tidegate's secrets. config.toml refers to them by name.\n"


def check_access(home: Home, draft: Draft) -> None:
    home.prepare()
    require_folder(draft.path.parent, "give --config a file elsewhere")
    for path in (draft.path, draft.path.with_name(".env")):
        if path.is_dir():
            raise SetupError(f"{path} is a folder, and setup keeps a file there. Move it away.")
        if is_barred(path):
            raise SetupError(f"{refusal(path)} {remedy(path, path)}")


def save(home: Home, draft: Draft) -> Iterator[str]:
    """Says what it did."""
    env_file = draft.path.with_name(".env")
    held = read_env_files([env_file], [])
    env = _read(env_file) or ENV_HEAD
    for name, value in (new := _not_held(draft.secrets, held)).items():
        env = with_variable(env, name, value)
    config = draft.text
    if not _read(draft.path).strip():
        config = CONFIG_HEAD + re.sub(r"\n+\[", "\n\n[", config.lstrip())
    if not any(line.startswith("#:schema") for line in config.splitlines()):
        config = SCHEMA_LINE + config

    # In this order, a gateway that is running never sees a reference without its variable.
    wanted = ({env_file: env} if new else {}) | {draft.path: config}
    changed = {path: text for path, text in wanted.items() if text != _read(path)}
    if replaced := [path for path in changed if path.exists()]:
        prefix = time.strftime("before-setup-%Y%m%d-%H%M%S-")
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=home.root))
        for path in replaced:
            replace_durably(folder / path.name, path.read_bytes())
        yield f"Kept a copy of {' and '.join(path.name for path in replaced)} in {folder}"
    replace_durably(draft.path.with_name(FILE_NAME), schema_text().encode())
    for path, text in changed.items():
        _write(path, text, private=path == env_file)
        yield f"Wrote {path}"
    if not changed:
        yield f"{draft.path} needs no change."


def _not_held(secrets: dict[str, str], held: Variables) -> dict[str, str]:
    return {k: v for k, v in secrets.items() if k not in held or held[k].value != v}


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig") if path.exists() else ""


def _write(path: Path, text: str, *, private: bool) -> None:
    """Through any link, and with the line ends and the mark that the file had."""
    path, old, mode = path.resolve(), b"", 0o600
    with suppress(FileNotFoundError):
        old, mode = path.read_bytes(), mode if private else stat.S_IMODE(path.stat().st_mode)
    if b"\r\n" in old:
        text = text.replace("\n", "\r\n")
    try:
        replace_durably(
            path, text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")
        )
        path.chmod(mode)
    except OSError as error:
        raise SetupError(
            f"{path} could not be replaced: {error.strerror}. Check the free space, and if the "
            "file is mounted on its own, mount its folder instead."
        ) from None
