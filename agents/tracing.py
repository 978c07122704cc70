"""The two ways in which work below the stages adds to a turn's trace."""

from collections.abc import Callable

from sessions.traces import Activity

Note = Callable[[str, str], None]
"""Takes what was decided, and why."""
Record = Callable[[Activity], None]
"""Takes each model call and tool call."""
