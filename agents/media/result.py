"""The result of reading a file, and the reasons for which reading fails."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from config.errors import FOR_OWNER

# The extractors import this module, and must not wait for the settings' models to load.
if TYPE_CHECKING:
    from sessions.model.messages import Image

REFUSED = 3
"""An extractor exits with this status when its output is the message of an `Unreadable`."""

EMPTY = "it is empty; check it and send it again"
DAMAGED = "it is damaged, or not what its name says; save it afresh and send it again"
LOCKED = "it is protected by a password; send it without one"
TOO_COMPLEX = "it is too large or complex to read; send a smaller part of it"


@dataclass(frozen=True)
class FileContent:
    kind: Literal["image", "document", "speech", "other"]
    text: str = ""
    images: tuple[Image, ...] = ()
    """A document may have these as well as text, such as the scanned pages of a PDF."""
    next_page: int | None = None
    """The `first_page` with which to read the file again, if more pictures remain."""


class Unreadable(Exception):
    """The message is a plain clause for the sender, with the cause and the fix."""

    @property
    def cause(self) -> str:
        """The message without its advice, which a model could not follow."""
        return str(self).partition(FOR_OWNER)[0].partition(";")[0].removesuffix(".")

    @property
    def advice_for_owner(self) -> str:
        return str(self).partition(FOR_OWNER)[2]
