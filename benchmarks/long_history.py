"""Whether a turn costs the same late in a long chat, and in a very large transcript."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from statistics import median

from agents.memory.indexer import DELAY_SECONDS
from benchmarks.bench import Bench
from benchmarks.process import MIB
from benchmarks.scale import converse
from benchmarks.subjects import Floor, Tidegate
from config.home import Home
from sessions.model.messages import (
    AssistantMessage,
    Compaction,
    Entry,
    Image,
    ImageTrim,
    Text,
    UserMessage,
)
from sessions.storage import open_storage
from sessions.transcripts.format import as_lines
from tests.standins.anthropic import Anthropic
from tests.standins.google import Google
from tests.standins.model import MODEL, Model
from tests.standins.responses import Responses
from tests.standins.serving import Json

SAMPLES = 20
APIS = {
    "openai-chat": (Model, "/v1"),
    "openai-responses": (Responses, "/v1"),
    "anthropic": (Anthropic, ""),
    "google": (Google, ""),
}
LARGE_BYTES = 40_000_000
SENTENCE = "The tide comes in, and then it goes out again. "
PHOTO = Image("image/jpeg", b64encode(b"\xff\xd8\xff" * 100_000).decode())
LARGE = {
    "short_messages": (SENTENCE, ()),
    "long_messages": (SENTENCE * 100, ()),
    "photos": (SENTENCE, (PHOTO,)),
}


async def long_chat(bench: Bench, out: Json) -> None:
    """Compares turn 2,000 with turn 200 on each API. The floor shows the stand-in's own share."""
    floor = Floor(Path(__file__).with_name("floor.py"))
    async with Bench.open(floor, bench.log, bench.patience) as home:
        out |= await _early_and_late(home, "floor")
    for api, (model, path) in APIS.items():
        subject = Tidegate(bench.subject.path)
        subject.model = model
        async with Bench.open(subject, bench.log, bench.patience) as home:
            home.set(f"models.catalog.rig/{MODEL}.context_window", 1_000_000)
            home.set("providers.rig.api", api)
            home.set("providers.rig.base_url", home.model.url + path)
            out |= await _early_and_late(home, api)


async def large_transcript(bench: Bench, out: Json) -> None:
    """Three chats of 40 MB and a small one speak in turns. The ratio is that of the slowest."""
    chats = {name: bench.new_chat() for name in ("small", *LARGE)}
    async with open_storage(Home(bench.home)) as storage:
        for name, (text, images) in LARGE.items():
            key, entries = f"agent:main:telegram:direct:{chats[name]}", list(_filled(text, images))
            await storage.sessions.adopt(key, name, entries, time.time())
    await bench.ready()
    out["idle_mib"] = bench.tree.usage().rss / MIB
    for name, chat in chats.items():
        out[f"{name}_first_ms"] = await bench.reply(bench.ask(chat)) * 1000
        if name in LARGE and SENTENCE.encode() not in bench.model.requests[-1].raw:
            raise RuntimeError("the chat did not continue its stored transcript")
    out["indexing_ms"] = (await _in_turns(bench, {"small": chats["small"]}))["small_ms"]
    await _until_indexed(bench)
    out |= await _in_turns(bench, chats)
    out["large_ms"] = max(out[f"{name}_ms"] for name in LARGE)
    out["ratio"] = out["large_ms"] / out["small_ms"]
    out.update(after_mib=bench.tree.usage().rss / MIB, peak_mib=bench.tree.peak_rss() / MIB)


async def _until_indexed(bench: Bench) -> None:
    """Waits out the indexing of the new transcripts, which slows small and large chats alike."""
    await asyncio.sleep(DELAY_SECONDS)
    while True:
        cpu = bench.tree.usage().cpu
        await asyncio.sleep(5)
        if bench.tree.usage().cpu - cpu < 0.2:
            return


async def _early_and_late(bench: Bench, name: str) -> Json:
    await bench.ready()
    chats = {"early": bench.new_chat(), "late": bench.new_chat()}
    await converse(bench, [chats["early"]], 200 - SAMPLES)
    await converse(bench, [chats["late"]], 2000 - SAMPLES)
    out = await _in_turns(bench, chats)
    if out["late_bytes"] < 5 * out["early_bytes"]:
        raise RuntimeError("the history was cut, so the late turns were not the longer ones")
    out["ratio"] = out["late_ms"] / out["early_ms"]
    out["net_ratio"] = out["late_net_ms"] / out["early_net_ms"]
    out["cpu_ratio"] = out["late_cpu_ms"] / out["early_cpu_ms"]
    return {f"{name}_{figure}": value for figure, value in out.items()}


async def _in_turns(bench: Bench, chats: Mapping[str, int]) -> Json:
    """Returns each chat's median latency, request size and CPU time of the subject for a turn.

    `net_ms` is the latency without the time in which the stand-in model checks the request.
    """
    samples: dict[str, list[float]] = {}
    for _ in range(SAMPLES):
        for name, chat in chats.items():
            cpu = bench.tree.exact_cpu()
            seconds = await bench.reply(bench.ask(chat))
            await asyncio.sleep(0.25)  # A turn's work goes on a little after its reply.
            for figure, value in (
                ("ms", seconds * 1000),
                ("net_ms", (seconds - bench.model.requests[-1].checking_s) * 1000),
                ("cpu_ms", (bench.tree.exact_cpu() - cpu) * 1000),
                ("bytes", bench.model.requests[-1].size),
            ):
                samples.setdefault(f"{name}_{figure}", []).append(value)
    return {figure: median(values) for figure, values in samples.items()}


def _filled(text: str, images: tuple[Image, ...]) -> Iterator[Entry]:
    """Yields a large transcript. At its end the text has been summarised, or the photos left."""
    size, now = 0, time.time()
    for turn in map(str, count()):
        question = UserMessage(text, turn, images=images, turn=turn, at=now)
        answer = AssistantMessage((Text(text),), turn=turn, at=now)
        yield from (question, answer)
        if (size := size + len(as_lines(question, answer))) >= LARGE_BYTES:
            break
    yield ImageTrim(0, turn=turn, at=now) if images else Compaction(SENTENCE, 2, turn=turn, at=now)
