"""Facts about recent messages that every node of a cluster must know."""

from dataclasses import dataclass
from zlib import crc32

from sessions.channel_state import ChannelState

_SLOTS = 16_384


@dataclass(frozen=True)
class Recall:
    """A new fact displaces whichever had its slot, so nothing needs pruning."""

    state: ChannelState
    topic: str

    async def put(self, key: str, value: str = "") -> None:
        slot, mark = _place_of(key)
        await self.state.set(self.topic, slot, mark + value)

    async def get(self, key: str) -> str | None:
        slot, mark = _place_of(key)
        stored = await self.state.get(self.topic, slot) or ""
        return stored.removeprefix(mark) if stored.startswith(mark) else None


def _place_of(key: str) -> tuple[str, str]:
    """The key itself is not kept, since it may name a person."""
    mark, slot = divmod(crc32(key.encode()), _SLOTS)
    return str(slot), f"{mark} "
