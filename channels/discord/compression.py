"""Decompresses the events on Discord's WebSocket, up to a limit that the SDK does not have."""

import logging
import zlib

import aiohttp

MAX_EVENT_BYTES = 32 << 20
"""The largest event describes a whole server, and without its members, which we do not ask for."""
_END_OF_EVENT = b"\0\0\xff\xff"

log = logging.getLogger(__name__)


class Decompressor:
    """Reads one socket's zlib stream. The SDK prefers zstd, whose output it cannot limit."""

    COMPRESSION_TYPE = "zlib-stream"

    def __init__(self) -> None:
        self._stream = zlib.decompressobj()
        self._event = bytearray()

    def decompress(self, frame: bytes, /) -> str | None:
        """Returns the event, or None if more frames of it follow."""
        try:
            self._event += self._stream.decompress(frame, MAX_EVENT_BYTES + 1 - len(self._event))
        except zlib.error as error:
            raise aiohttp.ClientPayloadError("The event is damaged.") from error
        if len(self._event) > MAX_EVENT_BYTES:
            log.warning("An event from Discord has over %d MiB.", MAX_EVENT_BYTES >> 20)
            raise aiohttp.ClientPayloadError("The event is too large.")
        if not frame.endswith(_END_OF_EVENT):
            return None
        event, self._event = self._event, bytearray()
        return event.decode()
