"""The message that a call becomes."""

from config.settings import API, TERMINAL_USER
from sessions.envelope import Address, Call, Errand, Incoming, well_formed

NAMED, THROWAWAY = "call", "completion"
"""Its kinds of errand. As an errand it holds no command, and is never merged with another."""


def message_of(name: str, chat: str, text: str, call: Call) -> Incoming:
    return Incoming(
        f"{API}:{name}",
        Address(API, chat),
        TERMINAL_USER,
        well_formed(text),
        "the owner",
        errand=Errand(THROWAWAY if call.throwaway else NAMED, name),
        call=call,
    )
