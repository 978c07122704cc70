"""The tool that sends a file or a message, to this chat or to another."""

import hashlib
from pathlib import PurePath
from typing import Annotated, Protocol

from agents import prompts
from agents.events import Block
from agents.tools.context import Risk, ToolContext
from agents.tools.errors import ToolError
from agents.tools.tool import Tool, tool
from sessions.envelope import Address, File

LONGEST_CAPTION = 500


class Carrier(Protocol):
    """Each call returns once it is in the outbox. Each key of a turn is sent once."""

    def serves(self, channel: str) -> bool: ...

    def largest_file(self, address: Address) -> int:
        """In bytes; 0 where no file can be sent."""

    async def post(self, address: Address, turn: str, block: Block) -> int: ...

    async def post_file(
        self, address: Address, turn: str, key: str, file: File, caption: str
    ) -> None: ...


def send_tool(carrier: Carrier) -> Tool:
    @tool(role="guest")
    async def send(
        context: ToolContext,
        path: str = "",
        text: str = "",
        to: Annotated[str, "Another chat, as CHANNEL:ID."] = "",
    ) -> str:
        """Send a workspace file or image, or text, to this chat or another. Not for your answer."""
        if not (path or text.strip()):
            raise ToolError("There is nothing to send. Give `path`, `text` or both.")
        if path and len(text) > LONGEST_CAPTION:
            raise ToolError(f"Text that goes with a file has {LONGEST_CAPTION} characters at most.")
        address = _address(to, context.address, carrier)
        file = await _file(context, path, carrier.largest_file(address)) if path else None
        if address != context.address:
            await _get_leave(context, address, file)
        key = f"sent {context.call}"
        if file:
            await carrier.post_file(address, context.turn, key, file, text)
        else:
            await carrier.post(address, context.turn, Block(text, key, final=False))
        return f"Sent {path}." if path else "Sent."

    return send


def _address(to: str, here: Address, carrier: Carrier) -> Address:
    channel, _, chat = (part.strip() for part in to.partition(":"))
    if not to.strip() or (channel.lower(), chat) == (here.channel, here.chat):
        if not carrier.serves(here.channel):
            raise ToolError("Only your answer reaches this caller. Put the content there.")
        return here
    if not chat or not carrier.serves(channel.lower()):
        raise ToolError(f"{to} is no chat. Ask the person for the line that /whoami shows there.")
    return Address(channel.lower(), chat)


async def _file(context: ToolContext, path: str, limit: int) -> File:
    if not limit:
        raise ToolError("That chat takes no files. Put the content in your answer.")
    content = await context.files.read(path, limit + 1)
    if len(content) > limit:
        raise ToolError(f"{path} is over that chat's limit of {limit / 1e6:.0f} MB.")
    if not content:
        raise ToolError(f"{path} is empty. Write to it first.")
    return File(PurePath(path).name, content)


async def _get_leave(context: ToolContext, address: Address, file: File | None) -> None:
    if rule := await context.authority.refusal("send", "member"):
        raise ToolError(prompts.forbidden("sending to another chat", rule))
    reason = "it writes to another chat"
    if file:  # An approval is bound to its reason, so the file cannot be swapped meanwhile.
        digest = hashlib.sha256(file.content).hexdigest()[:16]
        reason += f", with a file of {len(file.content):,} bytes (SHA-256 {digest})"
    await context.approval(Risk(reason, f"anything to {address.channel}:{address.chat}"))
