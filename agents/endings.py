"""What becomes of an answer without tool calls: it is whole, to be carried on, or falls short."""

from collections.abc import Sequence
from dataclasses import replace

from agents.providers.contract import Completion
from sessions.messages import AssistantMessage, Entry, Text

MOST_CONTINUATIONS = 3
DECLINED = "The model declined to go on with this."


def concluded(
    message: AssistantMessage, completion: Completion, turn: Sequence[Entry], *, continues: bool
) -> AssistantMessage | None:
    """The message as it should be stored after the turn's entries. None if it says nothing."""
    if completion.stop == "refusal":
        return with_remark(message, DECLINED)
    cut_offs = sum(isinstance(entry, AssistantMessage) and entry.cut_off for entry in turn)
    if any(char.isprintable() and char != " " for char in message.text):
        if completion.stop != "length":
            return message
        if not continues:
            return replace(message, shortfall="The answer reached the output limit.")
        if cut_offs < MOST_CONTINUATIONS:
            return replace(message, cut_off=True)
    return with_remark(message, "The answer was cut off here.") if cut_offs else None


def with_remark(message: AssistantMessage, remark: str) -> AssistantMessage:
    """End the answer with the gateway's own words, which the model cannot leave out."""
    return replace(message, parts=(Text(f"{message.text}\n\n({remark})"),), shortfall=remark)
