"""The folder that holds everything Tidegate stores."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from config.access import is_barred, refusal, remedy, require_folder
from config.errors import SetupError

LONGEST_NAME = 120
WRITTEN = (
    *("daemon.json", "state.db", "state.db-wal", "state.db-shm"),
    *("sessions", "workspaces", "memory", "backends"),
)
"""What the gateway changes as it runs. The config, agents and models may be read-only."""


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
            if is_barred(path):
                raise SetupError(f"{refusal(path)} {remedy(path, self.root)}")

    @property
    def written(self) -> list[Path]:
        return [path for name in WRITTEN if (path := self.root / name).exists()]

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def sessions(self) -> Path:
        return self.root / "sessions"

    @property
    def cluster_mark(self) -> Path:
        """It says that this home's data is in PostgreSQL, unless there is a `database` too."""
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
    def backends(self) -> Path:
        """What the CLI backends keep, such as their own copies of conversations."""
        return self.root / "backends"

    def agent(self, name: str) -> Path:
        return self.root / "agents" / name

    def workspace(self, session_key: str) -> Path:
        return self.root / "workspaces" / _folder_name(session_key)

    def memory(self, person: str) -> Path:
        return self.root / "memory" / _folder_name(person)


def _folder_name(name: str) -> str:
    """A readable name that is one path component, and that no other name maps to."""
    safe = quote(name, safe=":").replace(":", "+")
    if len(safe) > LONGEST_NAME or safe.startswith("."):
        return f"={hashlib.sha256(name.encode()).hexdigest()}"
    return safe
