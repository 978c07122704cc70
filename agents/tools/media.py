"""Lets a tool read pictures, documents and recordings in the way that attachments are read."""

import mimetypes
from dataclasses import dataclass, field, replace

from agents.media.reader import MediaReader
from agents.media.result import FileContent, Unreadable
from agents.spending.meter import Account
from agents.tools.errors import NeedsOwner, ToolError
from sessions.model.messages import Image

MAX_IMAGES_PER_RESULT = 10


@dataclass(frozen=True)
class ToolMedia:
    """Reads the files of one tool call, and collects the images that go with its result."""

    reader: MediaReader
    payer: Account
    max_bytes: int
    images: list[Image] = field(default_factory=list)

    async def read(self, name: str, content: bytes, first_page: int = 1) -> FileContent:
        """Returns the file's content and adds its images to the result, or raises `ToolError`."""
        if len(content) > self.max_bytes:
            raise ToolError(f"{name} was not read: it is over {self.max_bytes / 1e6:g} MB.")
        media_type = mimetypes.guess_type(name)[0] or ""
        # A transcription is not one of the message's model calls.
        payer = replace(self.payer, lead="")
        try:
            found = await self.reader.read(
                name, media_type, content, payer.person, payer, first_page=first_page
            )
        except Unreadable as error:
            message, advice = f"{name} was not read: {error.cause}.", error.advice_for_owner
            raise NeedsOwner(message, advice) if advice else ToolError(message) from None
        if self.images and len(self.images) + len(found.images) > MAX_IMAGES_PER_RESULT:
            raise ToolError(f"{name} is not shown: a result has {MAX_IMAGES_PER_RESULT} images.")
        self.images.extend(found.images)
        return found
