"""Slack's native streams. One that cannot go on is stopped, and is then an ordinary message."""

from channels.contract import TryLater
from channels.recent import Recent
from channels.slack.api import Api
from channels.slack.failures import Refused, ignoring
from channels.slack.rendering import runs_of
from channels.slack.speakers import Speakers
from channels.slack.stream_text import stream_text
from sessions.envelope import Address, Piece

PREFIX = "stream:"
"""Starts the id of a streamed message, so that a later process knows to stop it."""

_ENDED = ("message_not_in_streaming_state", "stopped_by_user")


class Streams:
    def __init__(self, api: Api, speakers: Speakers) -> None:
        self._api = api
        self._speakers = speakers
        self._written: Recent[tuple[str, str], str] = Recent(256)

    async def start(self, address: Address, piece: Piece) -> str | None:
        """None where there can be no stream: it needs a thread, and a person to stream to."""
        speaker = self._speakers.last(address)
        if not address.thread or speaker is None:
            return None
        text = stream_text(runs_of(piece))
        try:
            answer = await self._api.call(
                self._api.client.chat_startStream,
                channel=address.chat,
                thread_ts=address.thread,
                markdown_text=text or None,
                recipient_team_id=speaker.team,
                recipient_user_id=speaker.user,
            )
        except Refused:
            return None
        self._written.put((address.chat, answer["ts"]), text)
        return f"{PREFIX}{answer['ts']}"

    async def extend(self, chat: str, ts: str, piece: Piece) -> bool:
        """False if the stream cannot be made to show this piece."""
        # Forgotten during the call: after a failure, what the stream holds may be unknown.
        written, text = self._written.pop((chat, ts)), stream_text(runs_of(piece))
        if written is None or not text.startswith(written):
            return False
        if addition := text[len(written) :]:
            try:
                await self._api.call(
                    self._api.client.chat_appendStream, channel=chat, ts=ts, markdown_text=addition
                )
            except Refused:
                return False
            except TryLater:
                self._written.put((chat, ts), written)
                raise
        self._written.put((chat, ts), text)
        return True

    async def stop(self, chat: str, message_id: str) -> str:
        """The message's timestamp, once it can be edited or deleted."""
        ts = message_id.removeprefix(PREFIX)
        if ts != message_id:
            self._written.pop((chat, ts))
            with ignoring(*_ENDED):
                await self._api.call(self._api.client.chat_stopStream, channel=chat, ts=ts)
        return ts
