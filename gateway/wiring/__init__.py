"""Where everything is put together."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from agents.media import Media
from config.home import Home
from config.secrets import Secrets
from config.settings import Settings
from config.timing import Clock
from gateway.gateway import Gateway
from gateway.pipeline import assemble
from gateway.plugins import extend
from gateway.supervisor import Supervisor
from gateway.wiring.commands import add_commands
from gateway.wiring.parts import Base, make_chats, make_models, make_tools
from gateway.wiring.roster import add_builder_tools, make_roster
from gateway.wiring.schedules import add_schedules
from gateway.wiring.stages import make_stages
from sessions.storage import open_storage


@asynccontextmanager
async def open_gateway(
    settings: Settings,
    home: Home,
    secrets: Secrets,
    *,
    platforms: bool = True,
    clock: Clock = time.time,
) -> AsyncIterator[Gateway]:
    """A gateway that is ready to `run`. Without `platforms` it serves only the terminal."""
    async with AsyncExitStack() as stack:
        storage = await stack.enter_async_context(open_storage(home))
        base = Base(settings, home, secrets, clock, storage, stack)
        models = await make_models(base)
        chats = make_chats(base, platforms=platforms)
        media = Media(settings, home, models.keyring, models.meter)
        stack.push_async_callback(media.aclose)
        tools = make_tools(base, chats, await make_roster(base, models))
        add_builder_tools(base, tools)
        builtins, directives = add_commands(base, models, chats, tools)
        scheduler, hooks = add_schedules(base, chats, tools)
        stages = make_stages(base, models, chats, tools, media, directives)

        extend(settings, stages, tools.toolkit.all, chats.commands, models.apis)
        tools.toolkit.check()
        chats.commands.check()
        hooks.check()
        chats.menu.extend(builtins.menu())
        providers, intake, courier = models.providers, chats.intake, chats.courier
        for name, provider in settings.providers.items():
            providers[name] = models.apis.make(name, provider)
            stack.push_async_callback(providers[name].close)
        intake.pipeline = assemble(stages)

        watched = {name: Supervisor(name, each, secrets) for name, each in chats.channels.items()}
        async with aclosing(courier), aclosing(intake):
            yield Gateway(
                storage,
                providers,
                watched,
                chats.terminal,
                intake,
                courier,
                scheduler,
                hooks,
                clock,
            )
