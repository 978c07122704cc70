"""Gives each of OpenClaw's conversations to the chat that it belongs to."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from config.platforms import PLATFORMS
from config.secrets import Secrets
from gateway.importing.branches import active_branch, chapters
from gateway.importing.ledger import Ledger
from gateway.importing.models import THINKING
from gateway.importing.people import Audience, Reach
from gateway.importing.places import (
    Place,
    channel_name,
    direct_place,
    origin_of,
    place_of,
    sole_place,
)
from gateway.importing.planning import QUEUE_MODES
from gateway.importing.providers import provider_name
from gateway.importing.report import Unfit
from gateway.importing.source import Source
from gateway.importing.speakers import Said, seen_by, speakers
from gateway.importing.stores import Stored, stored_sessions
from gateway.importing.transcripts import translate
from gateway.importing.tree import Node, filled
from sessions.messages import Entry, SettingChange
from sessions.storage import Storage

Chapters = list[list[Node]]


@dataclass(frozen=True)
class Conversations:
    source: Source
    audience: Audience
    ledger: Ledger
    secrets: Secrets
    storage: Storage | None
    """None in a dry run."""

    async def carry(self, agent: str) -> None:
        for stored in stored_sessions(self.source, agent):
            try:
                for place, parts, settings in self._shares(agent, stored):
                    await self._write(agent, stored, place, parts, settings)
            except Unfit as reason:
                self.source.report.leave(f"the conversation {stored.key}", reason)

    def _shares(self, agent: str, stored: Stored) -> Iterator[tuple[Place, Chapters, Node]]:
        place = place_of(stored.key, stored.entry, self.audience)
        branch = active_branch(stored.read())
        parts, heard = chapters(branch), speakers(branch)
        has_unknown = heard.pop("", None) is not None
        names = {self.audience.name_of(sender) for sender in heard}
        if place is None:
            if (last := origin_of(stored.entry)["from"].text).partition(":")[0] in PLATFORMS:
                names.add(self.audience.name_of(last))
            sole = self.audience.sole(agent)
            if not sole and heard and len(names) == 1 and not has_unknown:
                sole = self._reach(agent, next(iter(heard.values())))
            if sole:
                place = sole_place(sole, stored.entry, self.audience)
        if place and (not place.sender or names <= {self.audience.name_of(place.sender)}):
            yield place, parts, stored.entry
            return
        label = f"the conversation {stored.key}"
        if not heard:
            raise Unfit("several people could write in it, and it does not say who did")
        how = "it was shared, so each person gets only their own messages and the answers to them"
        self.source.report.change(label, how)
        for sender, said in heard.items():
            try:
                own = direct_place(self._reach(agent, said))
            except Unfit as reason:
                self.source.report.leave(f"what {sender} said in {stored.key}", reason)
                continue
            yield own, [seen_by(sender, part) for part in parts], Node(None)

    def _reach(self, agent: str, said: Said) -> Reach:
        known = [each for each in self.audience.of(agent) if each.sender == said.sender]
        if known and not said.account:
            return known[0]
        kind = said.sender.partition(":")[0]
        return Reach(said.sender, channel_name(self.audience, kind, said.account))

    async def _write(
        self, agent: str, stored: Stored, place: Place, parts: Chapters, settings: Node
    ) -> None:
        item = f"conversation {agent} {stored.id} {place.sender}".strip()
        if self.ledger.has(item):
            return
        key, transcripts = place.session_key(agent, self.audience), dict[str, list[Entry]]()
        # The last comes first, so that it is the current one wherever this is interrupted.
        for number in (len(parts) - 1, *range(len(parts) - 1)):
            name = hashlib.sha256(f"{item} {number}".encode()).hexdigest()[:32]
            entries = translate(parts[number], name, self.secrets.mask)
            if entries or not transcripts:
                transcripts[name] = entries
        if not (count := sum(map(len, transcripts.values()))):
            return
        latest = max(entry.at for entries in transcripts.values() for entry in entries)
        current = next(iter(transcripts))
        if stored.is_current and (values := self._settings(settings)):
            transcripts[current].append(SettingChange(values, at=latest))
        if self.storage:
            sessions = self.storage.sessions
            for name, entries in transcripts.items():
                await sessions.adopt(key, name, entries, entries[0].at if entries else latest)
            session = await sessions.get(key, latest)
            person = self.audience.name_of(place.sender) if place.sender else None
            await self.storage.history.claim(session, person, place.address)
            if stored.is_current and session.header.id != current:
                how = "the chat has a newer one, so this is history that `recall` can search"
                self.source.report.change(f"the conversation {stored.key}", how)
        if how := self._why_it_ends(place):
            self.source.report.change(f"the conversation {key}", how)
        self.ledger.add(item)
        self.source.report.carried.append(f"the conversation {key}, with {count} entries")

    def _why_it_ends(self, place: Place) -> str:
        """Empty if the chat's next message continues it."""
        settings, address = self.audience.settings, place.address
        if not place.is_exact and settings.sessions.dm_scope != "person":
            return "its chat's id is unknown, so it is history that `recall` can search"
        if (
            not (place.sender or address.thread)
            and settings.channels[address.channel].kind == "slack"
        ):
            return "a mention there starts a thread without it. `tidegate sessions show` prints it"
        return ""

    def _settings(self, entry: Node) -> dict[str, str | int | None]:
        provider, model = provider_name(entry["providerOverride"].text), entry["modelOverride"].text
        is_chosen = model and entry["modelOverrideSource"].text != "auto"
        is_usable = is_chosen and provider in self.audience.settings.providers
        return filled(
            model=f"{provider}/{model}" if is_usable else None,
            think=entry["thinkingLevel"].choice(THINKING),
            verbose=_one_of(entry["verboseLevel"], "on", "full"),
            reasoning=_one_of(entry["reasoningLevel"], "on", "stream"),
            activation=_one_of(entry["groupActivation"], "mention", "always"),
            queue_mode=entry["queueMode"].choice(QUEUE_MODES),
        )


def _one_of(node: Node, *words: str) -> str | None:
    return node.text if node.text in words else None
