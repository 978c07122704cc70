"""Stage 4: who is this, with which role, and in a group, is the message for the bot."""

import logging
from dataclasses import dataclass

from channels.markdown import code
from config.settings import Settings
from gateway.commands.registry import split_command
from gateway.facts import ChatSettings, Person, Ticket
from gateway.groups import Groups
from gateway.people import People
from gateway.turn import Next, Turn
from sessions.inbox import Receipt
from sessions.pairing import Pairing
from sessions.session import Session

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Auth:
    settings: Settings
    people: People
    pairing: Pairing
    groups: Groups

    name = "auth"
    needs = (Receipt, Ticket, Session, ChatSettings)
    gives = (Person,)

    async def __call__(self, turn: Turn, proceed: Next) -> None:
        sender, name = turn.message.sender, turn.message.address.channel
        channel = self.settings.channels.get(name)
        if turn.message.group:
            await self._in_group(turn, proceed)
        elif channel and channel.dm_policy == "disabled":
            _refuse(turn, "direct messages are disabled")
        elif verdict := await self._judge_owner_code(turn):
            await proceed(turn.answer(verdict))
        elif known := await self.people.identify(sender, name):
            person, reason = known
            turn.note(f"admitted {person.name} as {person.role}", reason)
            if person.role == "owner" and not turn.message.errand:
                await self.people.saw_owner(turn.message)
            await proceed(turn.given(person))
        elif channel and channel.dm_policy == "pairing" and not turn.message.errand:
            await self._offer_pairing(turn, proceed)
        else:
            _refuse(turn, "not on the allowlist")

    async def _in_group(self, turn: Turn, proceed: Next) -> None:
        allowed, why = self.groups.allows(turn.message), self.groups.reason_to_answer(turn)
        if why is None:
            if allowed:
                await self.groups.overhear(turn)
            turn.note("overheard" if allowed else "ignored", "it is not for the bot")
            turn.trace.session = None
            return
        sender, address = turn.message.sender, turn.message.address
        guest = Person(sender, "guest"), "the group is listed"
        person, reason = await self.people.identify(sender, address.channel) or guest
        if allowed:
            turn.note(f"admitted {person.name} as {person.role}", f"{reason}, and {why}")
            turn[Ticket].admitted = True
            await proceed(turn.given(person))
            return
        setting = f"channels.{address.channel}.groups"
        _refuse(turn, f'the group "{address.chat}" is not in `{setting}`')
        if person.role == "owner" and turn.message.addressed and not turn.message.errand:
            advice = f"add {code(address.chat)} to {code(setting)} in my config"
            await proceed(turn.answer(f"I do not take part in this group. To let me, {advice}."))

    async def _judge_owner_code(self, turn: Turn) -> str | None:
        """The answer to a `/start CODE`, while there is a code to be had."""
        name, given = split_command(turn.message) or ("", "")
        if name != "start" or not given or not await self.pairing.unclaimed():
            return None
        if not await self.pairing.claim_ownership(given, turn.message):
            _refuse(turn, "the start-up code is wrong")
            return "That code is not right. Copy the whole `/start CODE` that start-up printed."
        log.info("%s is now the owner.", turn.message.sender)
        await self.people.saw_owner(turn.message)
        turn.note("made the owner", "the start-up code is right")
        prefix = self.groups.channels[turn.message.address.channel].capabilities.command_prefix
        return f"You are now the owner. Say something, or try {prefix}help."

    async def _offer_pairing(self, turn: Turn, proceed: Next) -> None:
        pairing_code = await self.pairing.request(turn.message, turn[Receipt].received)
        if pairing_code is None:
            _refuse(turn, "not paired, and just told so, or too many are waiting")
            return
        log.info("%s asks to be let in. `tidegate pair` lists the requests.", turn.message.sender)
        turn.note("offered pairing", "the sender is unknown")
        turn.trace.session = None
        text = (
            f"I don't know you yet. Ask my owner to run `tidegate pair {pairing_code}` within the "
            "hour, and then send your message again."
        )
        if await self.pairing.unclaimed():
            text = f"If I am yours, send the `/start CODE` that start-up printed. If not: {text}"
        await proceed(turn.answer(text))


def _refuse(turn: Turn, reason: str) -> None:
    log.info("Ignored a message from %s: %s.", turn.message.sender, reason)
    turn.note("refused", reason)
    turn.trace.session = None  # Strangers must not push other people's traces out.
