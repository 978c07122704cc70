"""The `Provider` for `api = "google"`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import httpx2

from agents.providers.contract import Abilities, Request
from agents.providers.google.draft import GeminiDraft
from agents.providers.google.models import generation_of
from agents.providers.google.request import body_of
from agents.providers.sdk import GOOGLE_KEY_HEADER, SdkProvider

if TYPE_CHECKING:
    from agents.providers.google.client import RawClient


class Google(SdkProvider["RawClient"]):
    def describe(self, model: str) -> Abilities:
        return generation_of(model).abilities

    def _connect(self, base_url: httpx2.URL, http_options: dict[str, Any]) -> RawClient:
        from agents.providers.google.client import RawClient

        return RawClient(base_url, http_options)

    def _body(self, request: Request) -> Mapping[str, object]:
        return body_of(request)

    async def _post(self, client: RawClient, request: Request, body: bytes) -> httpx2.Response:
        model = quote(request.model.removeprefix("models/"), safe="")
        credentials = self._credentials(request.key, is_token=request.key_is_token)
        path = f"models/{model}:streamGenerateContent?alt=sse"
        return await client.send("POST", path, credentials, body)

    async def _get_models(self, client: RawClient, key: str) -> httpx2.Response:
        credentials = self._credentials(key, is_token=self._is_token(key))
        return await client.send("GET", "models?pageSize=1000", credentials)

    def _model_ids(self, listing: Any) -> list[str]:
        return [model["name"].removeprefix("models/") for model in listing["models"]]

    def _draft(self, request: Request) -> GeminiDraft:
        return GeminiDraft()

    def _is_token(self, key: str) -> bool:
        """A listing has no `Request` to say so. OAuth's tokens change, but API keys are known."""
        profiles = self._settings.profiles.values()
        api_keys = [*self._settings.api_keys, *(each.api_key for each in profiles)]
        return all(key != each.get_secret_value() for each in api_keys if each)

    def _credentials(self, key: str, *, is_token: bool) -> dict[str, str]:
        if key and not is_token:
            return {GOOGLE_KEY_HEADER: key}
        authorization = self._authorization(key)
        return {"Authorization": authorization} if authorization else {}
