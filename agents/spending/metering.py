"""Puts one streamed model call through the meter."""

import time
from contextlib import aclosing
from dataclasses import dataclass, replace

from agents.models import Model
from agents.providers.contract import Completion, ModelStream, Quirk, Request
from agents.providers.errors import ModelError
from agents.sizing import most_input_tokens, room_after, size_of
from agents.spending.meter import Meter, Tab
from agents.spending.money import in_dollars, nanos
from agents.tracing import Note, Record
from config.model_settings import CLI_APIS
from sessions.ledger import Charge
from sessions.messages import AssistantMessage, Usage
from sessions.traces import Activity

USUAL_OUTPUT = 8192
"""Asking for a model's whole output limit would hold dollars of a cap for every call."""
OUTPUT_WITH_THINKING = {"medium": 16_384, "high": 32_768, "xhigh": 64_000, "max": 64_000}
LEAST_OUTPUT = 100


@dataclass(frozen=True)
class MeteredCall:
    """`fitted` gives the request that `stream` may send, while the tab is open."""

    meter: Meter
    tab: Tab
    model: Model
    note: Note
    record: Record

    async def fitted(self, request: Request) -> Request:
        """Under a cap, reserve the worst case, and see that the request cannot cost more."""
        tab = self.tab
        if not tab.caps:
            return request
        tokens = most_input_tokens(request, self.model.abilities)
        price = tab.tariff.tokens(tokens)
        if price and not price.worst(Usage(1, 1)):
            return request
        if self._is_a_program:
            if (ceiling := self.model.settings.max_run_cost) is None:
                raise tab.needs(f"providers.{self.model.provider_name}.max_run_cost")
            await self._reserve(nanos(ceiling), nanos(ceiling))
            return request
        if price is None:
            raise tab.needs(f'models.catalog."{self.model.ref}".input_price', "output_price")

        least, most = self._output_range(request)
        worst = price.worst(Usage(tokens, most))
        held = await self._reserve(price.worst(Usage(tokens, least)), worst)
        if held < worst:
            most = max(1, price.output_for(held - price.worst(Usage(tokens))))
            self.note(f"lowered the output limit to {most}", "a cap affords no more")
        if Quirk.NO_LIMIT in request.quirks:
            return request
        return replace(request, max_output_tokens=most)

    async def stream(self, request: Request) -> ModelStream:
        """However it ends, the tab holds what the call is taken to have cost."""
        tab = self.tab
        began, streamed = time.monotonic(), 0
        turned_away, outcome = False, "cut short"
        try:
            async with aclosing(self.model.provider.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Completion):
                        tab.charge = self._charge(request, event)
                        self._report(event.usage, tab.charge, time.monotonic() - began)
                        outcome = ""
                    else:
                        streamed += len(event.text.encode())
                    yield event
        except ModelError as error:
            turned_away, outcome = error.turned_away and not streamed, str(error.kind)
            raise
        finally:
            if tab.charge is None and not turned_away:
                # The provider may have written, and may go on writing, what nobody saw.
                lost = Charge(tab.reserved, estimated=True)
                tab.charge = lost if tab.reserved else self._estimate(request, streamed)
            if outcome:
                cost, seconds = tab.charge.cost if tab.charge else 0, time.monotonic() - began
                self.record(Activity("model", self.model.ref, 0, seconds, outcome, cost=cost))

    async def _reserve(self, least: int, most: int) -> int:
        held = await self.meter.reserve(self.tab, least, most)
        waited = self.tab.waited
        wait = f", after {waited:.1f} s of waiting for other calls" if waited else ""
        self.note(f"reserved {in_dollars(held)}", f"the worst case under a cap{wait}")
        return held

    def _output_range(self, request: Request) -> tuple[int, int]:
        abilities = self.model.abilities
        if Quirk.NO_LIMIT in request.quirks:
            whole = abilities.max_output_tokens or abilities.context_window
            return whole, whole
        usual = OUTPUT_WITH_THINKING.get(request.think or "", USUAL_OUTPUT)
        wanted = self.model.entry.max_output_tokens or usual
        possible = request.max_output_tokens or room_after(request, abilities.context_window)
        most = min(possible, wanted)
        # A cut-off answer is carried on or seen to be cut off. A cut-off summary is neither.
        return min(LEAST_OUTPUT, most) if request.conversation else most, most

    def _charge(self, request: Request, completion: Completion) -> Charge:
        tab, usage = self.tab, completion.usage
        if completion.cost is not None and not tab.tariff.free:
            return Charge(nanos(completion.cost), usage)
        if not usage.input:  # The server did not say.
            written = size_of(AssistantMessage(completion.parts))
            return self._estimate(request, max(written, usage.output))
        if price := tab.tariff.tokens(usage.input):
            return Charge(price.of(usage), usage)
        return Charge(tab.reserved, usage, estimated=tab.reserved is not None)

    def _estimate(self, request: Request, output: int) -> Charge:
        """On the high side, for a call whose usage was never reported."""
        tab = self.tab
        most = Usage(most_input_tokens(request, self.model.abilities), output)
        price = tab.tariff.tokens(most.input)
        cost = price.worst(most) if price else None
        if tab.reserved is not None:
            cost = tab.reserved if cost is None or self._is_a_program else min(cost, tab.reserved)
        return Charge(cost, estimated=True)

    def _report(self, usage: Usage, charge: Charge, seconds: float) -> None:
        self.record(Activity("model", self.model.ref, 0, seconds, "ok", "", usage, charge.cost))
        cost = "price unknown" if charge.cost is None else in_dollars(charge.cost)
        self.note(
            f"called {self.model.ref} in {seconds * 1000:.0f} ms",
            f"{usage.input} tokens in ({usage.cached} cached), {usage.output} out, {cost}",
        )

    @property
    def _is_a_program(self) -> bool:
        """It adds a prompt of its own and may make many calls, so tokens do not bound it."""
        return self.model.settings.api in CLI_APIS
