"""Every agent there is."""

from config.agent_settings import AgentSettings
from config.settings import Settings


class Roster:
    def __init__(self, settings: Settings) -> None:
        self._agents = settings.agents

    @property
    def names(self) -> list[str]:
        return list(self._agents)

    def get(self, name: str) -> AgentSettings:
        return self._agents.get(name) or AgentSettings()
