"""Whether Tidegate stays the same with many sessions, many streams and many turns."""

import asyncio
import os
import re
import time
from collections.abc import Iterable
from statistics import median

from benchmarks import homes
from benchmarks.bench import Bench
from benchmarks.process import MIB
from tests.standins.model import Answer, echo
from tests.standins.serving import Json, until

STORED = {"few": 100, "many": 10_000}
STREAMS, STREAM_SECONDS = 1000, 10
WORDS = "The tide comes in, and then it goes out again. " * 20


async def sessions(bench: Bench, out: Json) -> None:
    """Half of the timed chats are stored ones, and half are new."""
    for name, count in STORED.items():
        async with Bench.open(bench.subject, bench.log, bench.patience) as home:
            await homes.fill(home, count)
            await home.ready()
            await home.stop()
            out[f"{name}_start_s"] = (await home.start()).seconds
            await home.ready()
            cpu = home.tree.usage().cpu
            await converse(home, [*range(1, 51), *(home.new_chat() for _ in range(50))], 10)
            await asyncio.sleep(3)  # The index of sessions is saved a little later.
            out[f"{name}_cpu_ms"] = (home.tree.usage().cpu - cpu) * 1000 / (100 * 10)
    out["start_ratio"] = out["many_start_s"] / out["few_start_s"]
    out["cpu_ratio"] = out["many_cpu_ms"] / out["few_cpu_ms"]


async def streams(bench: Bench, out: Json) -> None:
    """No answer may finish until all are being streamed."""
    bench.set("queue.max_concurrent_runs", 1001)  # Guests leave one run slot free.
    await bench.ready()
    idle, gate, seen = bench.tree.usage().rss, asyncio.Event(), len(bench.model.requests)
    bench.model.chunks, bench.model.chunk_delay = 40, STREAM_SECONDS / 40
    bench.model.respond = lambda request: Answer(WORDS + echo(request.markers[0]), gate=gate)
    questions = [bench.ask(bench.new_chat()) for _ in range(STREAMS)]
    await until(lambda: len(bench.model.requests) - seen >= STREAMS, 120 * bench.patience)
    out["at_once"] = len(bench.model.requests) - seen
    gate.set()
    await until(lambda: all(map(bench.answers, questions)), 120 * bench.patience)
    peak = bench.tree.peak_rss()
    out.update(answered=sum(bench.answers(each) == 1 for each in questions))
    out.update(idle_mib=idle / MIB, peak_mib=peak / MIB, ratio=peak / idle)
    if min(out["at_once"], out["answered"]) < STREAMS:
        raise RuntimeError("not every chat was streamed to at once, and answered once")


async def endurance(bench: Bench, out: Json) -> None:
    """100,000 turns: 100 chats at a time, each of which ends after 20."""
    await bench.ready()
    async with homes.client(bench) as http:
        for thousands in range(0, 101, 2):
            if thousands:
                await converse(bench, [bench.new_chat() for _ in range(100)], 20)
                bench.telegram.calls.clear()
            if thousands % 10 == 0:
                await asyncio.sleep(3)
                async with http.get("/metrics") as response:
                    metrics = dict(re.findall(r"(?m)^(\w+) (\S+)$", await response.text()))
                out[f"mib_{thousands}k"] = bench.tree.usage().rss / MIB
                out[f"files_{thousands}k"] = int(float(metrics["process_open_fds"]))
                out[f"tasks_{thousands}k"] = int(float(metrics["tidegate_tasks"]))


async def small_host(bench: Bench, out: Json) -> None:
    """One core and 1,000 sessions, with the owner's commands run beside the gateway."""
    await homes.fill(bench, 1000)
    command, one_core = bench.launch.argv[0], ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    bench.launch.argv[:0] = one_core
    out["start_s"] = (await bench.start()).seconds
    await bench.ready()
    cpu = bench.tree.usage().cpu
    await asyncio.sleep(10)
    out["idle_percent"], peak = (bench.tree.usage().cpu - cpu) * 10, 0
    for name, arguments in (("status", ["status"]), ("list", ["sessions", "list"])):
        began = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *(*one_core, command, *arguments),
            env=bench.launch.env,
            stdout=asyncio.subprocess.DEVNULL,
        )
        while process.returncode is None:
            peak = max(peak, bench.tree.usage().rss)
            await asyncio.sleep(0.02)
        if process.returncode:
            raise RuntimeError(f"`{name}` failed")
        out.update({f"{name}_s": time.monotonic() - began, "together_mib": peak / MIB})


async def siege(bench: Bench, out: Json) -> None:
    """A member's replies, in peace and then under 200 messages a second from others."""
    member, flooder = bench.new_chat(), bench.new_chat()
    bench.set("channels.telegram.allow_from", f"telegram:{member},telegram:{flooder}")
    bench.set("channels.telegram.dm_policy", "pairing")
    bench.set("queue.messages_per_minute", 60)
    await bench.start(member)

    async def flood() -> None:
        while True:
            for text in ("hi", "/status", "x" * 3000, "/think high", "hi"):
                bench.telegram.say(flooder, text)
                bench.telegram.say(bench.new_chat(), text)
            await asyncio.sleep(0.05)

    async def latency() -> float:
        samples = []
        for _ in range(25):
            await asyncio.sleep(0.5)
            samples.append(await bench.reply(bench.ask(member)) * 1000)
        return median(samples)

    out["peace_ms"] = await latency()
    flooding = asyncio.create_task(flood())
    try:
        out["flood_ms"] = await latency()
    finally:
        flooding.cancel()


async def converse(bench: Bench, chats: Iterable[int], turns: int) -> None:
    async def in_chat(chat: int) -> None:
        for _ in range(turns):
            bench.model.requests.clear()  # Together they would fill the rig's memory.
            await bench.reply(bench.ask(chat))

    await asyncio.gather(*map(in_chat, chats))
