"""What the adapters do alike with a received file: naming its kind, and holding it to a limit."""

import aiohttp

from channels.contract import TooLarge

_KINDS = {"image": "photo", "video": "video", "audio": "audio file"}


def kind_of(media_type: str) -> str:
    return _KINDS.get(media_type.partition("/")[0], "file")


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The file is over {limit:,} bytes.")


def check_size(size: int | None, limit: int) -> None:
    if size and size > limit:
        raise too_large(limit)


async def read_within(limit: int, response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        check_size(len(content), limit)
    return bytes(content)
