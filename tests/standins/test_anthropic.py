"""The Anthropic stand-in refuses what the real API refuses."""

import aiohttp
import pytest

from tests.standins.anthropic import CLAUDE, Anthropic, sign

CALL = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TEXT = {"type": "text", "text": "Hi"}
CACHED = TEXT | {"cache_control": {"type": "ephemeral"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": sign(CLAUDE, "Hm.")}
GIF_AS_PNG = {"type": "base64", "media_type": "image/png", "data": "R0lGODlh"}
BUDGET = {"type": "enabled", "budget_tokens": 1024}


def turns(*contents):
    roles = ["user", "assistant"] * len(contents)
    return {"messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (turns("Hi", [CALL], "Well?"), "must have one `tool_result`"),
        (turns([RESULT]), "must have one `tool_result`"),
        (turns("Hi", [CALL], [TEXT, RESULT]), "must come first"),
        (turns("Hi", [CALL], [RESULT], [CALL], [RESULT]), "unique"),
        (turns("Hi", " ", "Well?"), "non-whitespace"),
        (turns("Hi", "So"), "prefill"),
        (turns("Hi", [THOUGHT | {"thinking": "Altered."}, TEXT], "Well?"), "signature"),
        ({"model": "claude-opus-4-8"}, "signature"),
        (turns("Hi", [CALL], [RESULT]) | {"thinking": BUDGET}, "must start with a thinking"),
        (turns("Hi") | {"model": "claude-sonnet-5", "thinking": BUDGET}, "not supported"),
        ({"model": "claude-haiku-4-5", "thinking": {"type": "adaptive"}}, "not supported"),
        ({"thinking": BUDGET, "max_tokens": 1024}, "less than max_tokens"),
        ({"cache_control": {"type": "ephemeral"}}, "maximum of 4"),
        (turns([{"type": "image_url", "image_url": {"url": "data:,"}}]), "unknown type"),
        (turns([{"type": "image", "source": GIF_AS_PNG}]), "not image/png"),
        ({"seed": 0}, "Extra inputs"),
        ({"temperature": 0, "thinking": BUDGET}, "when thinking is enabled"),
    ],
)
async def test_refuses(change, reason):
    good = {"model": CLAUDE, "max_tokens": 2048} | turns([CACHED] * 4, [THOUGHT, CALL], [RESULT])
    async with Anthropic() as server, aiohttp.ClientSession(server.url) as http:
        async with http.post("/v1/messages", json=good) as response:
            assert (await response.json())["content"] == [{"type": "text", "text": "Hello."}]
        async with http.post("/v1/messages", json=good | change) as response:
            assert response.status == 400
            assert reason in (await response.json())["error"]["message"]
