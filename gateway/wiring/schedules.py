"""Jobs, the heartbeat and webhooks."""

from gateway.wiring.parts import Base, Chats, Tools


def add_schedules(base: Base, chats: Chats, tools: Tools) -> tuple[object, object]:
    return None, None
