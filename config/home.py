"""The folder that holds everything Tidegate stores, and the check that it can be written to."""

import hashlib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from config.errors import SetupError

CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")

MAX_FOLDER_NAME_LENGTH = 120
WRITTEN_NAMES = (
    *("daemon.json", "state.db", "state.db-wal", "state.db-shm"),
    *("sessions", "workspaces", "spaces", "memory", "backends"),
)
"""The gateway changes these as it runs. The config, agents and models may be read-only."""


def in_a_container() -> bool:
    return any(os.access(mark, os.F_OK) for mark in CONTAINER_MARKS)


def is_usable(path: Path) -> bool:
    """Returns whether this user can read and change the path."""
    entering = os.X_OK if os.path.isdir(path) else 0  # noqa: PTH112 (Path.is_dir can raise)
    return os.access(path, os.R_OK | os.W_OK | entering)


def exists_but_unusable(path: Path) -> bool:
    """Returns whether the path exists and this user cannot use it.

    Existence is tested last, because a running daemon may remove the file in between.
    """
    return not is_usable(path) and os.path.exists(path)  # noqa: PTH110 (Path.exists can raise)


def require_folder(folder: Path, elsewhere: str) -> None:
    """Makes the folder if it is missing. `elsewhere` tells the owner how to use another one."""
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
    """Returns advice on how to make `path` usable.

    `within` is the folder that should belong to this user with all that it holds.
    """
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
    """Returns the message for a file whose permissions no earlier check covered."""
    what = error.filename or "a file"
    return (
        f"This user (uid {os.getuid()}) has no access to {what}. Run Tidegate as its owner, or "
        "hand it over with `chown`. `tidegate doctor` checks the whole home."
    )


def _nearest(path: Path) -> Path:
    """Returns the path if it exists, and otherwise the closest folder above it that does."""
    return next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))


@dataclass(frozen=True)
class Home:
    root: Path
    named_config: Path | None = None
    """The config file in use, if it is not the home's own."""

    @classmethod
    def from_environment(cls) -> "Home":
        path = os.environ.get("TIDEGATE_HOME", "").strip() or "~/.tidegate"
        return cls(Path(path).expanduser().absolute())

    def prepare(self) -> None:
        """Make the folder, and say so early if it cannot be written to."""
        require_folder(self.root, "set TIDEGATE_HOME to another folder")
        # One run as root is enough to leave a file behind that its owner cannot change.
        for path in self.written:
            if exists_but_unusable(path):
                raise SetupError(f"{refusal(path)} {remedy(path, self.root)}")

    @property
    def written(self) -> list[Path]:
        return [path for name in WRITTEN_NAMES if (path := self.root / name).exists()]

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def sessions(self) -> Path:
        return self.root / "sessions"

    @property
    def cluster_mark(self) -> Path:
        """This file marks a home whose data is in PostgreSQL, unless `database` exists too."""
        return self.root / "cluster.txt"

    @property
    def token(self) -> Path:
        return self.root / "token"

    @property
    def config(self) -> Path:
        return self.root / "config.toml"

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def price_cache(self) -> Path:
        return self.root / "prices.json"

    @property
    def programs(self) -> Path:
        """The folder of the programs that channels install, and can install again."""
        return self.root / "programs"

    @property
    def backends(self) -> Path:
        """The folder of the CLI backends' files, such as their own copies of conversations."""
        return self.root / "backends"

    def agent(self, name: str) -> Path:
        return self.root / "agents" / name

    def workspace(self, session_key: str) -> Path:
        return self.root / "workspaces" / _folder_name(session_key)

    def workbench(self, owner: str) -> Path:
        """The packages of a person or a group. No workspace's name begins like this."""
        return self.root / f"workspaces/workbench+{_folder_name(owner)}"

    def space(self, name: str) -> Path:
        return self.root / "spaces" / name

    def browser_profile(self, person: str) -> Path:
        return self.root / "browser" / _folder_name(person) / "profile.json"

    def memory(self, person: str) -> Path:
        return self.root / f"memory/{_folder_name(person)}"

    def memory_owners(self) -> set[str]:
        """Returns whose folders of notes there are, but for those whose name had to be hashed."""
        folders = list((self.root / "memory").glob("*"))
        owners = {folder: unquote(folder.name.replace("+", ":")) for folder in folders}
        return {name for at, name in owners.items() if at == self.memory(name) and at.is_dir()}


def _folder_name(name: str) -> str:
    """Returns a readable name that is one path component, and that no other name maps to."""
    safe = quote(name, safe=":").replace(":", "+")
    if len(safe) > MAX_FOLDER_NAME_LENGTH or safe.startswith("."):
        return f"={hashlib.sha256(name.encode()).hexdigest()}"
    return safe
