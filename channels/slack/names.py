"""People's display names, which events do not carry."""

import asyncio
import time

from channels.contract import SendError
from channels.recent import Recent
from channels.slack.api import Api
from channels.slack.failures import Refused
from sessions.envelope import well_formed

_KEEP_SECONDS = 86_400
_REST_SECONDS = 30


class Names:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: Recent[str, tuple[str, float]] = Recent(2000)
        self._resting_until = 0.0

    async def of(self, user: str) -> str:
        """The id itself if Slack does not say at once: a message must not wait for a name."""
        now = time.monotonic()
        name, expires = self._known.get(user) or (user, 0)
        if now < max(expires, self._resting_until):
            return name
        try:
            async with asyncio.timeout(self._api.timing.nicety):
                answer = await self._api.read(self._api.client.users_info, user=user)
        except Refused:
            answer = {}
        except (SendError, TimeoutError):
            self._resting_until = now + _REST_SECONDS
            return name
        profile = answer.get("user", {}).get("profile", {})
        name = well_formed(profile.get("display_name") or profile.get("real_name") or name)
        self._known.put(user, (name, now + _KEEP_SECONDS))
        return name
