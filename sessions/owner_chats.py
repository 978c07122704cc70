"""The direct chat in which each owner last wrote, which is where the gateway can reach them."""

from sessions.database import Database
from sessions.envelope import Address


class OwnerChats:
    """Read from memory, since every owner's message asks, and written through to disk."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_sender: dict[str, Address] = {}

    async def load(self) -> None:
        rows = await self._database.execute("SELECT sender, channel, chat FROM owner_chats")
        self.by_sender = {sender: Address(channel, chat) for sender, channel, chat in rows}

    async def keep(self, sender: str, address: Address) -> None:
        chat = Address(address.channel, address.chat)
        if self.by_sender.get(sender) != chat:
            self.by_sender[sender] = chat
            await self._database.execute(
                "INSERT INTO owner_chats VALUES (?, ?, ?) ON CONFLICT (sender)"
                " DO UPDATE SET channel = excluded.channel, chat = excluded.chat",
                *(sender, chat.channel, chat.chat),
            )
