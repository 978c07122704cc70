"""Who wrote last in each conversation, which streams and the typing sign need to know."""

from dataclasses import dataclass

from channels.recent import Recent
from sessions.envelope import Address


@dataclass(frozen=True)
class Speaker:
    user: str
    team: str
    ts: str = ""
    """Of their message. A slash command or a button leaves none."""


class Speakers:
    def __init__(self) -> None:
        self._last: Recent[Address, Speaker] = Recent(2000)

    def note(self, address: Address, speaker: Speaker) -> None:
        self._last.put(address, speaker)

    def last(self, address: Address) -> Speaker | None:
        return self._last.get(address)
