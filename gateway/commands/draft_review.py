"""`/agents review`: every file of a skill that waits for approval."""

from dataclasses import dataclass

import orjson

from agents.persona.drafts import SHOWN_DIGEST, read_draft
from agents.roster.presets import PROPOSE_SKILL
from agents.tools.errors import ToolError
from agents.workspace import Workspace
from channels.markdown import code, code_block
from config.home import Home
from gateway.approvals import ApprovalDesk
from gateway.turn import Turn
from gateway.visible import visible
from sessions.approvals import Approval

NOT_WAITING = "No such skill is waiting. Use /agents review with the code from its request."
CHANGED = "Its files have changed since it was proposed, so approving it would install nothing."


@dataclass(frozen=True)
class DraftReview:
    approvals: ApprovalDesk
    home: Home

    async def review(self, turn: Turn, digest: str) -> str | Turn:
        digest = digest.lower()
        if (request := await self._request(digest)) is None:
            return NOT_WAITING
        if turn.message.group and request.origin.address != turn.message.address:
            return "That was drafted in another chat. Send this in a direct chat to read it."
        asked, workspace = orjson.loads(request.arguments), self.home.workspace(request.session)
        try:
            draft = await read_draft(Workspace(workspace), asked["folder"], asked["files"])
        except ToolError:
            return CHANGED
        if draft.skill.digest[:SHOWN_DIGEST] != digest:
            return CHANGED
        files = (
            f"{code(file.path)}\n\n{code_block(visible(file.content.decode()))}"
            for file in draft.files
        )
        question = self.approvals.question(request, request.reason, turn.message.address)
        return turn.answer("\n\n".join([*files, question.text]), question.buttons)

    async def _request(self, digest: str) -> Approval | None:
        pending = await self.approvals.stored.pending(self.approvals.clock())
        drafts = (each for each in reversed(pending) if each.tool == PROPOSE_SKILL)
        return next((each for each in drafts if each.reason.endswith(f" {digest}`")), None)
