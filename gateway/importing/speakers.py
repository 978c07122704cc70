"""Who said what, in a conversation that OpenClaw let several people share."""

import re
from contextlib import suppress
from dataclasses import dataclass

from config.platforms import PLATFORMS
from gateway.importing.branches import GAP
from gateway.importing.channels import user_id
from gateway.importing.report import Unfit
from gateway.importing.tree import Node, parse_json

NOTICES = r"(?:System(?: \(untrusted\))?: [^\n]*\n+)*"
ENVELOPE = re.compile(
    NOTICES + r"\[(?P<kind>Telegram|Discord|Slack|Signal) (?P<name>[^\]\n]{0,300}?)"
    r" (?:user )?id:(?P<id>[\w-]+)(?: \+\w+)?(?: \w{3})? \d{4}-\d\d-\d\d[^\]\n]{0,30}\] "
)
"""How early releases began a direct message."""
METADATA = re.compile(
    rf"{NOTICES}Conversation info \(untrusted metadata\):\n```json\n(?P<facts>[^`]*)\n```\n+"
    r"(?:Sender \(untrusted metadata\):\n```json\n[^`]*\n```\n+)?"
)
"""How later ones began any message, before they kept such facts apart."""
MESSAGE_ID = re.compile(r"\n\[message_id: [^\]\n]*\]\Z")


@dataclass(frozen=True)
class Said:
    text: str
    sender: str = ""
    """As `platform:id`. Empty if the transcript does not tell."""
    name: str = ""
    account: str = ""


def text_of(content: Node) -> str:
    if isinstance(content.value, str):
        return content.text
    return "\n".join(b["text"].text for b in content.each() if b["type"].text == "text")


def said_in(message: Node) -> Said:
    text, facts = MESSAGE_ID.sub("", text_of(message["content"])), message["__openclaw"]
    if facts.given:
        identity = facts["senderIdentity"]
        kind = facts["transport"]["channel"].otherwise(identity["pluginId"]).text
        sender = _sender(kind, facts["senderId"].text)
        return Said(text, sender, facts["senderName"].text, identity["accountId"].text)
    if (found := ENVELOPE.match(text)) and (sender := _sender(found["kind"].lower(), found["id"])):
        return Said(text[found.end() :], sender, found["name"])
    if found := METADATA.match(text):
        with suppress(Unfit):
            facts = Node(parse_json(found["facts"]))
            kind = facts["chat_id"].text.partition(":")[0]
            sender = _sender(kind, facts["sender_id"].text) if kind in PLATFORMS else ""
            return Said(text[found.end() :], sender, facts["sender"].text)
    return Said(text)


def _sender(kind: str, written: str) -> str:
    return f"{kind}:{user_id(kind, written) or written}" if kind and written else ""


def speakers(branch: list[Node]) -> dict[str, Said]:
    """Each sender, with the last that they said. The empty one stands for any who is unknown."""
    said = (said_in(entry["message"]) for entry in branch if _role(entry) == "user")
    return {each.sender: each for each in said}


def seen_by(sender: str, chapter: list[Node]) -> list[Node]:
    """Only what they wrote, and the answers that they were sent.

    Tool results, summaries and whatever the model said on the way can hold other people's matters.
    """
    seen, asking = [], set[str]()
    for entry in chapter:
        message, role = entry["message"], _role(entry)
        if role == "user":
            asking.add(speaker := said_in(message).sender)
            if speaker == sender:
                seen.append(entry)
        elif role == "assistant" and message["model"].text != "delivery-mirror":
            if not any(block["type"].text == "toolCall" for block in message["content"].each()):
                if asking == {sender}:
                    seen.append(entry)
                asking = set()
        elif entry is GAP:
            asking.add("")
    return seen


def _role(entry: Node) -> str:
    return entry["message"]["role"].text if entry["type"].text == "message" else ""
