"""Whether the session list stays quick: its first page with 10,000 sessions against 100."""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

import aiohttp

from benchmarks.bench import Bench
from config.home import Home
from sessions.envelope import Address
from sessions.lock import holder_of
from sessions.messages import AssistantMessage, Text, UserMessage
from sessions.storage import Storage, open_storage
from sessions.traces import Span
from tests.standins.serving import Json

FEW, MANY = 100, 10_000
PAGE = 50
ROUNDS = 41
AT_ONCE = 100


async def listing(bench: Bench, out: Json) -> None:
    """Two gateways run side by side and are asked in turns, so both meet the same load."""
    if not bench.subject.lists_sessions:
        return
    async with AsyncExitStack() as stack:
        other = await stack.enter_async_context(
            Bench.open(bench.subject, bench.log, bench.patience)
        )
        clients = {
            count: await stack.enter_async_context(await _client(each, count))
            for count, each in ((FEW, other), (MANY, bench))
        }
        samples: dict[int, list[float]] = {FEW: [], MANY: []}
        for _ in range(ROUNDS):
            for count, http in clients.items():
                samples[count].append(await _first_page(http))
    few, many = median(samples[FEW]), median(samples[MANY])
    out.update(few_ms=few, many_ms=many, ratio=many / few)
    out.update(few_first_ms=samples[FEW][0], many_first_ms=samples[MANY][0])


async def _client(bench: Bench, count: int) -> aiohttp.ClientSession:
    home = Home(bench.home)
    async with open_storage(home) as storage:
        for first in range(0, count, AT_ONCE):
            await asyncio.gather(*(_converse(storage, n) for n in range(first, first + AT_ONCE)))
    await bench.ready()
    if (daemon := holder_of(home)) is None:
        raise RuntimeError("the subject serves no HTTP")
    return aiohttp.ClientSession(daemon.url, headers={"Authorization": f"Bearer {daemon.token}"})


async def _converse(storage: Storage, chat: int) -> None:
    """Store what one turn would."""
    key, turn, now = f"agent:main:telegram:direct:{chat}", f"turn {chat}", time.time()
    session = await storage.sessions.get(key, now)
    await storage.history.claim(session, f"telegram:{chat}", Address("telegram", str(chat)))
    answer = AssistantMessage((Text("High water is at noon. " * 10),), turn=turn, at=now)
    await session.append(UserMessage("When?", turn, turn=turn, at=now), answer, sync=False)
    await storage.traces.save(turn, key, now, [Span("inbound")], failed=False)


async def _first_page(http: aiohttp.ClientSession) -> float:
    began = time.perf_counter()
    async with http.get("/api/sessions") as response:
        page = await response.json()
    took = (time.perf_counter() - began) * 1000
    if sum(bool(session["preview"]) for session in page.get("sessions", ())) != PAGE:
        raise RuntimeError(f"the first page does not hold {PAGE} sessions")
    return took
