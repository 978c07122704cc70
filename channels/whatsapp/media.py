"""Files, which travel encrypted through WhatsApp's media servers. A message holds their key."""

import asyncio
import hashlib
import hmac
import io
import json
import mimetypes
import os
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from urllib.parse import urljoin, urlsplit

import aiohttp
from cryptography.hazmat.primitives import hashes, padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from channels.contract import Rejected, TooLarge, TryLater
from channels.kit.answers import bounded_answer
from channels.kit.download import Downloader, check_size, same_origin, too_large
from channels.kit.errors import MALFORMED
from channels.kit.payloads import text_at
from channels.whatsapp.bridge_process import Json
from channels.whatsapp.kinds import FILES
from channels.whatsapp.spec import API_URL
from config.network import proxy_for
from sessions.model.envelope import Attachment, File

_MEDIA_URL = "https://mmg.whatsapp.net"
_HEADERS = {"Origin": "https://web.whatsapp.com"}
_MAC_BYTES, _BLOCK_BYTES = 10, 16
_MAX_PHOTO_BYTES = 5_000_000
_UPLOAD_SECONDS = 300
_WAVEFORM_POINTS = 64


def attachment_of(kind: str, body: Json) -> Attachment:
    what, media = FILES[kind]
    # The sender writes the URL, so only its path is kept, for WhatsApp's own server.
    url = urlsplit(text_at(body, "directPath") or text_at(body, "url"))
    path = f"{url.path}?{url.query}".rstrip("?")
    return Attachment(
        "voice note" if body.get("ptt") else what,
        ref=json.dumps([media, text_at(body, "mediaKey"), path]),
        name=text_at(body, "fileName"),
        media_type=text_at(body, "mimetype").partition(";")[0],
        size=int(body.get("fileLength", 0)) or None,
    )


class MediaServer:
    def __init__(self, api_url: str) -> None:
        """With another `api_url` than WhatsApp's, files go through that server too."""
        self._is_whatsapp = api_url == API_URL
        self._url = url = _MEDIA_URL if self._is_whatsapp else urljoin(api_url, "/").rstrip("/")
        self._downloader = Downloader("WhatsApp", lambda other: same_origin(other, url), _HEADERS)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        check_size(attachment.size, limit)
        media, key, path = json.loads(attachment.ref)
        url = f"{self._url}/{path.lstrip('/')}"
        try:
            encrypted = await self._downloader.fetch(url, limit + _BLOCK_BYTES + _MAC_BYTES)
            content = await asyncio.to_thread(_decrypt, encrypted, b64decode(key), media)
        except TooLarge:
            raise too_large(limit) from None
        except ValueError:
            raise Rejected("The file does not match the key in its message.") from None
        check_size(len(content), limit)
        return content

    async def upload(self, file: File, caption: str, ticket: Json) -> Json:
        """Returns the content of a message with the file. `ticket` is from `uploadTicket`."""
        media, fields = _described(file, caption)
        encrypted, keys = await asyncio.to_thread(_encrypt, file.content, media)
        token = urlsafe_b64encode(b64decode(keys["fileEncSha256"])).decode().rstrip("=")
        timeout = aiohttp.ClientTimeout(total=_UPLOAD_SECONDS, connect=10)
        try:
            server = f"https://{ticket['hosts'][0]['hostname']}" if self._is_whatsapp else self._url
            async with (
                aiohttp.ClientSession(headers=_HEADERS, timeout=timeout) as session,
                session.post(
                    f"{server}/mms/{media}/{token}",
                    params={"auth": ticket["auth"], "token": token},
                    data=io.BytesIO(encrypted),
                    proxy=proxy_for(server),
                    allow_redirects=False,
                    middlewares=[bounded_answer],
                ) as response,
            ):
                if response.status in (400, 413, 415):
                    raise Rejected(f"WhatsApp refused the file (HTTP {response.status}).")
                response.raise_for_status()
                stored = await response.json(content_type=None)
            place = {"url": stored["url"], "directPath": stored["direct_path"]}
        except (aiohttp.ClientError, OSError, *MALFORMED) as error:
            raise TryLater(f"An upload to WhatsApp failed ({type(error).__name__}).") from None
        return {f"{media}Message": fields | keys | place}


def _described(file: File, caption: str) -> tuple[str, Json]:
    """Returns the type of media, and the fields by which a chat shows the file."""
    if voice := file.voice:
        levels = voice.waveform or b"\0"
        points = (levels[n * len(levels) // _WAVEFORM_POINTS] for n in range(_WAVEFORM_POINTS))
        return "audio", {
            "mimetype": "audio/ogg; codecs=opus",
            "ptt": True,
            "seconds": max(1, round(voice.seconds)),
            "waveform": _base64(bytes(level * 100 // 255 for level in points)),
        }
    media_type = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    fields = {"mimetype": media_type, "caption": caption}
    if media_type in ("image/jpeg", "image/png") and len(file.content) <= _MAX_PHOTO_BYTES:
        return "image", fields
    return "document", fields | {"fileName": file.name}


def _encrypt(content: bytes, media: str) -> tuple[bytes, Json]:
    key = os.urandom(32)
    cipher, mac = _cipher_and_mac(key, media)
    padder, encryptor = padding.PKCS7(8 * _BLOCK_BYTES).padder(), cipher.encryptor()
    body = encryptor.update(padder.update(content) + padder.finalize()) + encryptor.finalize()
    mac.update(body)
    encrypted = body + mac.digest()[:_MAC_BYTES]
    return encrypted, {
        "mediaKey": _base64(key),
        "mediaKeyTimestamp": int(time.time()),
        "fileLength": len(content),
        "fileSha256": _base64(hashlib.sha256(content).digest()),
        "fileEncSha256": _base64(hashlib.sha256(encrypted).digest()),
    }


def _decrypt(encrypted: bytes, key: bytes, media: str) -> bytes:
    cipher, mac = _cipher_and_mac(key, media)
    mac.update(body := encrypted[:-_MAC_BYTES])
    if not hmac.compare_digest(mac.digest()[:_MAC_BYTES], encrypted[-_MAC_BYTES:]):
        raise ValueError("the MAC is wrong")
    unpadder, decryptor = padding.PKCS7(8 * _BLOCK_BYTES).unpadder(), cipher.decryptor()
    return unpadder.update(decryptor.update(body) + decryptor.finalize()) + unpadder.finalize()


def _cipher_and_mac(key: bytes, media: str) -> tuple[Cipher[modes.CBC], hmac.HMAC]:
    info = f"WhatsApp {media.title()} Keys".encode()
    derived = HKDF(hashes.SHA256(), 80, salt=None, info=info).derive(key)
    iv, cipher_key, mac_key = derived[:16], derived[16:48], derived[48:]
    return Cipher(algorithms.AES(cipher_key), modes.CBC(iv)), hmac.new(mac_key, iv, "sha256")


def _base64(raw: bytes) -> str:
    return b64encode(raw).decode()
