"""What the daemon gets for a simulation: a tool that leaves a mark, and a command that echoes."""

import asyncio
import os
import socket

from gateway.api import Command, tool


@tool()
async def order(dish: str) -> str:
    """Order one dish."""
    # Not a file, so that it also leaves its mark while the disk is full.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as witness:
        witness.sendto(dish.encode(), ("127.0.0.1", int(os.environ["WITNESS_PORT"])))
    await asyncio.sleep(0.05)
    return "accepted"


async def ping(turn, argument):
    return f"echo {argument}"


def setup(plugin):
    plugin.add_tool(order)
    plugin.add_command(Command("ping", "say it back", ping))
