"""Removes what is older than `[retention]` allows."""

from gateway.wiring.parts import Base


async def prune(base: Base) -> None:
    await base.storage.prune(base.clock(), base.settings.retention)
