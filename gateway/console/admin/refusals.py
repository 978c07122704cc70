"""What a route says when it will not do something."""

from pydantic import BaseModel


class Refusal(BaseModel):
    detail: str
    """The cause and the fix."""
