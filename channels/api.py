"""The channel behind the HTTP API."""

from channels.terminal import TerminalChannel


class ApiChannel(TerminalChannel):
    pass
