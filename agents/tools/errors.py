"""The ways in which a tool call ends without its result."""

UNKNOWN_OUTCOME = "Stopped, outcome unknown"
"""A `ToolError` begins with this if the call may have had its effect."""


class ToolError(Exception):
    """A failure that the model should read. Say how to fix the call."""


class NeedsOwner(ToolError):
    """A failure that an owner can put right. Only in an owner's own chat is the advice shown."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(message)
        self.advice = advice


class AwaitingApproval(Exception):
    """The call waits for somebody's approval, and the turn ends with this message to the person."""

    result = ""
    """What the model reads, if the call has already done something."""
