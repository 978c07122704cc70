"""Whether delegated tasks run side by side: the time of eight against the time of one."""

import asyncio
from functools import partial
from statistics import median

from benchmarks.bench import Bench
from tests.standins.scripted import Answer, Request, Step, ToolCall, text_of
from tests.standins.serving import Json

TASK, RESULT = "Count the waves", "Seven waves."
TASK_SECONDS = 1.0
ROUNDS = 5


async def delegation(bench: Bench, out: Json) -> None:
    chat = bench.new_chat()
    bench.set("channels.telegram.allow_from", f"telegram:{chat}")
    await bench.ready()
    samples: dict[int, list[float]] = {1: [], 8: []}
    for _ in range(ROUNDS):
        for count, times in samples.items():
            bench.model.respond = partial(_respond, count)
            times.append(await bench.reply(bench.ask(chat)) * 1000)
            results = bench.model.requests[-1].body["messages"][-count:]
            if not all(RESULT in text_of(result) for result in results):
                raise RuntimeError(f"the parent did not get the results of {count} tasks")
            await asyncio.sleep(0.5)  # for the turn to finish
        one, eight = median(samples[1]), median(samples[8])
        out.update(one_ms=one, eight_ms=eight, ratio=eight / one)


def _respond(count: int, request: Request) -> Step | None:
    """Only the tasks take time, since any delay of the parent's would flatter the ratio."""
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return None  # The echo of the question's marker.
    if TASK in text_of(last):
        return Answer(RESULT, delay=TASK_SECONDS)
    return [ToolCall("delegate", {"task": f"{TASK}, {number}."}) for number in range(count)]
