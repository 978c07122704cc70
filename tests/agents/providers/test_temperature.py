"""A temperature goes to each model that takes one, and to no other."""

import pytest

from tests.agents.providers.harness import linked

CASES = {
    "openai-chat": [
        ("echo", "high", 1.5),
        ("gpt-4o", None, 1.5),
        ("gpt-5.5", "off", 1.5),
        ("gpt-5.5", "low", None),
    ],
    "openai-responses": [("gpt-4.1", None, 1.5), ("gpt-5.5", "off", 1.5), ("o3", None, None)],
    "anthropic": [
        ("claude-opus-4-6", None, 1),
        ("claude-haiku-4-5", "off", 1),
        ("claude-opus-4-6", "low", None),
        ("claude-haiku-4-5", "low", None),
        ("claude-opus-4-8", "off", None),
    ],
    "google": [("gemini-3.8-flash", "low", 1.5)],
}


@pytest.mark.parametrize("kind", CASES)
async def test_a_temperature_is_sent_only_where_it_is_taken(kind):
    async with linked(kind) as link:
        for model, think, expected in CASES[kind]:
            for wanted, sent in ((1.5, expected), (0, expected and 0), (None, None)):
                body = await link.sent(model=model, think=think, temperature=wanted)
                assert body.get("generationConfig", body).get("temperature") == sent, model
