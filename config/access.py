"""Says early, and with a remedy, when this user cannot write where a command must."""

import os
import shlex
from pathlib import Path

from config.errors import SetupError

CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


def in_a_container() -> bool:
    return any(os.access(mark, os.F_OK) for mark in CONTAINER_MARKS)


def is_usable(path: Path) -> bool:
    """Whether this user can read and change it."""
    entering = os.X_OK if os.path.isdir(path) else 0  # noqa: PTH112 (Path.is_dir can raise)
    return os.access(path, os.R_OK | os.W_OK | entering)


def is_barred(path: Path) -> bool:
    """Whether it is there, and not usable. In this order, since a daemon's files come and go."""
    return not is_usable(path) and os.path.exists(path)  # noqa: PTH110 (Path.exists can raise)


def require_folder(folder: Path, elsewhere: str) -> None:
    """Make it if it is missing. `elsewhere` says how to use another one."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise SetupError(f"{folder} is not a folder. Move the file away, or {elsewhere}.") from None
    except OSError as error:
        uid = os.getuid()
        raise SetupError(
            f"{folder} cannot be made by this user (uid {uid}): {error.strerror}. As root, run "
            f"`install -d -o {uid} {shlex.quote(str(folder))}`. Or {elsewhere}."
        ) from None
    if not is_usable(folder):
        raise SetupError(f"{refusal(folder)} {remedy(folder, folder)} Or {elsewhere}.")


def refusal(path: Path) -> str:
    owner = _nearest(path).stat().st_uid
    whose = "" if owner == os.getuid() else f": it belongs to uid {owner}"
    return f"This user (uid {os.getuid()}) cannot write to {path}{whose}."


def remedy(path: Path, within: Path) -> str:
    """For a path that is not usable. `within` is the folder that should all be this user's."""
    uid, folder = os.getuid(), shlex.quote(str(within))
    if os.statvfs(_nearest(path)).f_flag & os.ST_RDONLY:
        return "It is on a read-only file system. Mount that for writing (without `:ro`)."
    if _nearest(path).stat().st_uid == uid:
        return f"Run `chmod -R u+rwX {folder}`."
    advice = f"Run Tidegate as that user, or as root run `chown -R {uid} {folder}`"
    if in_a_container():
        compose = "docker compose run --rm --user root --entrypoint chown tidegate"
        advice += f" (with Compose: `{compose} -R {uid} {folder}`)"
    return f"{advice}."


def explain(error: PermissionError) -> str:
    """For a file that no earlier check covered."""
    what = error.filename or "a file"
    return (
        f"This user (uid {os.getuid()}) has no access to {what}. Run Tidegate as its owner, or "
        "hand it over with `chown`. `tidegate doctor` checks the whole home."
    )


def _nearest(path: Path) -> Path:
    """The path, or else the closest folder above it that can be looked at."""
    return next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))
