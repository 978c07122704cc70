import os

import pytest

from tests import plugins
from tests.harness import World

BORROWED = (
    *("TIDEGATE_", "TELEGRAM_", "DISCORD_", "SLACK_", "SIGNAL_"),
    *("ANTHROPIC_", "OPENAI_", "GEMINI_", "OPENROUTER_", "GOOGLE_"),
    *("DEEPSEEK_", "GROQ_", "MISTRAL_", "XAI_", "CLAUDE_", "CODEX_"),
    *("BRAVE_", "TAVILY_", "SEARXNG_", "OTEL_"),
)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test may use a key or an address that belongs to whoever runs it."""
    for name in list(os.environ):
        if name.startswith(BORROWED):
            monkeypatch.delenv(name)


@pytest.fixture
async def world(tmp_path):
    async with World.open(tmp_path / "home") as world:
        yield world


@pytest.fixture
def with_plugin(world, monkeypatch):
    plugins.install(world, monkeypatch)
