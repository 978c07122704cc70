"""The channel behind the console's chat."""

from channels.terminal import TerminalChannel
from config.timing import Clock
from sessions.web_chat import WebChat


class WebChannel(TerminalChannel):
    def __init__(self, stored: WebChat, clock: Clock) -> None:
        super().__init__()
