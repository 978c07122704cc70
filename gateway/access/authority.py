"""What a turn's tools may do: its sender's rights, looked up afresh for every call."""

from dataclasses import dataclass

from agents.accounts.kind import ConnectedAccount
from agents.definitions.personas import Personas
from agents.definitions.roster import Roster
from agents.tools.builtin.skill import READ_SKILL
from agents.tools.context import Risk, Trust
from agents.tools.policy import Policy
from agents.workspace.space import Space
from config.settings.agents import ToolRules
from config.settings.network import HostAccess
from config.settings.root import Settings
from config.settings.values import Role
from gateway.access.accounts import Accounts
from gateway.access.people import People
from gateway.access.spaces import Spaces
from gateway.features.approvals.service import ApprovalService
from gateway.pipeline.facts import ApprovedCall, Person, Route
from gateway.pipeline.turn import Turn
from sessions.model.messages import ToolCall
from sessions.storage import Storage
from sessions.stores.host_grants import ALWAYS, work_of
from sessions.stores.inbox import Receipt
from sessions.transcripts.transcript import Transcript


@dataclass(frozen=True)
class Rights:
    settings: Settings
    roster: Roster
    people: People
    approvals: ApprovalService
    personas: Personas
    storage: Storage
    spaces: Spaces
    accounts: Accounts

    def policy(self, turn: Turn, role: Role | None) -> Policy:
        agent, message = turn[Route].agent_name, turn.message
        rules = ToolRules(allow=()) if turn.is_plain else self.roster.get(agent).tools
        on_platform = None if role == "owner" else self.people.platform_chat_of(message)
        channel = (on_platform or message.address).channel
        return Policy(self.settings, agent, rules, channel, role, message.task)

    def on_offer(self, turn: Turn) -> Policy:
        """Returns the policy that decides which tools the model is offered.

        A group has one list of tools, because its prompt would otherwise change with every speaker.
        """
        return self.policy(turn, None if turn.message.group else turn[Person].role)


@dataclass(frozen=True)
class TurnAuthority:
    rights: Rights
    turn: Turn

    async def role(self) -> Role | None:
        """Returns the sender's present role, or None if they are no longer admitted."""
        message = self.turn.message
        if known := await self.rights.people.identify(message.sender, message.address.channel):
            return known[0].role
        is_guest = message.group and not await self.rights.people.is_blocked(message.sender)
        return "guest" if is_guest else None

    async def refusal(self, name: str, least: Role, leads_to: str = "") -> str | None:
        if (role := await self.role()) is None:
            return "this person is no longer admitted"
        return self.rights.policy(self.turn, role).refusal(name, least, leads_to)

    async def approved_reason(self, call: ToolCall) -> str | None:
        approved = self.turn.get(ApprovedCall)
        if approved is None or approved.call.id != call.id:
            return None
        request = await self.rights.storage.approvals.get(approved.approval_id)
        return request.reason if request else None

    async def approve(self, call: ToolCall, risk: Risk) -> None:
        await self.rights.approvals.approve(self.turn, call, risk)

    async def trust(self) -> Trust:
        turn, message = self.turn, self.turn.message
        reasons = {
            turn.id: "it was allowed once",
            work_of(message): "it was trusted for this task",
            ALWAYS: "it was trusted always",
        }
        names = self.rights.people.names_of(turn[Person].name)
        grants = await self.rights.storage.host_grants.of(names, reasons)
        holding = (each for each in grants if each.by_owner or not message.group)
        role, granted = await self.role(), {each.access: reasons[each.work] for each in holding}
        return Trust(names, role, await self._hosts_of_skills(role) | granted)

    async def _hosts_of_skills(self, role: Role | None) -> dict[HostAccess, str]:
        if role is None or self.rights.policy(self.turn, role).refusal(READ_SKILL, "guest"):
            return {}
        persona = await self.rights.personas.of(self.turn[Route].agent_name)
        return {
            access: f"it was reviewed with the skill {name}"
            for access, name in persona.trusted_hosts.items()
        }

    async def spaces(self) -> tuple[Space, ...]:
        return await self.rights.spaces.afresh(self.turn)

    async def accounts(self, kind: str) -> list[ConnectedAccount]:
        return await self.rights.accounts.of_turn(self.turn, kind)

    async def parent_transcripts(self) -> list[Transcript]:
        route = self.turn[Route]
        if route.root == route.session_key:
            return []
        chat = await self.rights.storage.sessions.get(route.root, self.turn[Receipt].received)
        return [chat.transcript]

    def note(self, decision: str, reason: str) -> None:
        self.turn.note(decision, reason)
