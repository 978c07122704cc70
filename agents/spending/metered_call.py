"""Puts one streamed model call through the meter."""

import time
from contextlib import aclosing
from dataclasses import dataclass, replace

from agents.context.token_counts import (
    generous_input_tokens,
    max_input_tokens,
    room_after,
    size_of,
)
from agents.models.catalog import Model
from agents.providers.contract import Completion, ModelStream, Quirk, Request
from agents.providers.errors import ModelError
from agents.spending.meter import Meter, Reservation
from agents.spending.money import in_dollars, nanos
from agents.spending.prices import Price
from sessions.model.messages import AssistantMessage, Usage
from sessions.stores.ledger import Charge, Granted
from sessions.stores.traces import Activity, AddNote, RecordActivity

DEFAULT_OUTPUT_TOKENS = 8192
"""The usual output limit. A model's own limit would reserve dollars of a cap for every call."""
OUTPUT_WITH_THINKING = {"medium": 16_384, "high": 32_768, "xhigh": 64_000, "max": 64_000}
MAX_OUTPUT_TOKENS = 64_000
"""The output limit for the rest of a turn, once an answer has been cut off."""
MIN_OUTPUT_TOKENS = 100
UNSEEN_TOKENS_PER_SECOND = 50
"""A model's assumed speed while nothing is visible, as when it thinks or writes a tool call."""


@dataclass(frozen=True)
class OutputRange:
    """Three output limits in tokens.

    No call is made with less than `least`. A call waits for other calls to settle rather than take
    less than `enough`, and it never asks for more than `most`.
    """

    least: int
    enough: int
    most: int


@dataclass
class MeteredCall:
    """One model call.

    While the reservation is open, pass the request to `reserve_and_limit`, and then pass the result
    to `stream`.
    """

    meter: Meter
    reservation: Reservation
    model: Model
    note: AddNote
    record: RecordActivity
    wanted_output: int | None = None
    """The output limit that the agent or the caller asked for, if any."""

    async def reserve_and_limit(self, request: Request) -> Request:
        """Count the call, reserve its worst case, and see that the request cannot cost more."""
        reservation = self.reservation
        price = reservation.tariff.tokens(max_input_tokens(request, self.model.abilities))
        if price is None:
            if reservation.is_strict:
                raise reservation.unknown_price_error(
                    f'models.catalog."{self.model.ref}".input_price', "output_price"
                )
            return await self._fitted_to_tokens(request)
        if not price.worst(Usage(1, 1)):
            await self.meter.reserve(reservation)
            return request
        return await self._fitted_to_money(request, price)

    async def stream(self, request: Request) -> ModelStream:
        """Streams the call. However it ends, the reservation is left holding the call's charge."""
        reservation = self.reservation
        began, streamed = time.monotonic(), 0
        turned_away, outcome = False, "cut short"
        try:
            async with aclosing(self.model.provider.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Completion):
                        reservation.charge = self._charge(request, event)
                        reservation.account.was_cut_off |= event.stop == "length" and _is_a_step(
                            request
                        )
                        self._report(event.usage, reservation.charge, time.monotonic() - began)
                        outcome = ""
                    else:
                        streamed += len(event.text.encode())
                    yield event
        except ModelError as error:
            turned_away, outcome = error.turned_away and not streamed, str(error.kind)
            raise
        finally:
            seconds = time.monotonic() - began
            if reservation.charge is None and not turned_away:
                unseen = int(seconds * UNSEEN_TOKENS_PER_SECOND)
                reservation.charge = self._unfinished(
                    request, max(streamed, unseen) + MIN_OUTPUT_TOKENS
                )
            if outcome:
                self._record(seconds, outcome, Usage(), reservation.charge or Charge(0))

    async def _fitted_to_money(self, request: Request, price: Price) -> Request:
        tokens, output = self._input_tokens(request), self._output_range(request)
        most_tokens = max_input_tokens(request, self.model.abilities)
        # A long input may fall in a cheaper tier than its worst case does.
        likely = self.reservation.tariff.tokens(tokens) or price
        worst = price.worst(Usage(most_tokens, output.most))
        granted = await self._reserve(
            likely.worst(Usage(tokens, output.least)),
            worst,
            price.worst(Usage(most_tokens, output.enough)),
        )
        if not granted.amount or Quirk.NO_LIMIT in request.quirks:
            return request
        limit = output.most
        if granted.amount < worst and likely.output:
            affordable = likely.output_for(granted.amount - likely.worst(Usage(tokens)))
            limit = self._lowered(limit, affordable)
        return replace(request, max_output_tokens=limit)

    async def _fitted_to_tokens(self, request: Request) -> Request:
        """Reserves tokens for a model of unknown price.

        Little is known of such a server, so it is sent an output limit only when the cap is near.
        """
        self.reservation.in_tokens = True
        tokens, possible = self._input_tokens(request), self._possible_output(request)
        usual = self._usual_output(request)
        least = min(MIN_OUTPUT_TOKENS, usual) if _is_a_step(request) else usual
        granted = await self._reserve(tokens + least, tokens + usual)
        if granted.room is None or Quirk.NO_LIMIT in request.quirks:
            return request
        if granted.room >= tokens + possible:
            return request
        most = self._output_range(request).most
        return replace(request, max_output_tokens=self._lowered(most, granted.room - tokens))

    async def _reserve(self, least: int, most: int, enough: int | None = None) -> Granted:
        reservation = self.reservation
        granted = await self.meter.reserve(reservation, least, most, enough)
        if held := granted.amount:
            wait = (
                f", after {reservation.waited:.1f} s of waiting for other calls"
                if reservation.waited
                else ""
            )
            amount = f"{held:,} tokens" if reservation.in_tokens else in_dollars(held)
            self.note(f"reserved {amount}", f"the worst case under a cap{wait}")
        return granted

    def _lowered(self, limit: int, affordable: int) -> int:
        if affordable >= limit:
            return limit
        self.note(f"lowered the output limit to {max(1, affordable)}", "a cap affords no more")
        return max(1, affordable)

    def _input_tokens(self, request: Request) -> int:
        """Estimates the input.

        Only a strict cap assumes the worst case, so that the default caps do not refuse a long text
        for a cost that it will not have.
        """
        count = max_input_tokens if self.reservation.is_strict else generous_input_tokens
        return count(request, self.model.abilities)

    def _possible_output(self, request: Request) -> int:
        return request.max_output_tokens or room_after(request, self.model.abilities.context_window)

    def _usual_output(self, request: Request) -> int:
        usual = OUTPUT_WITH_THINKING.get(request.think or "", DEFAULT_OUTPUT_TOKENS)
        return min(usual, self._possible_output(request))

    def _output_range(self, request: Request) -> OutputRange:
        abilities = self.model.abilities
        if Quirk.NO_LIMIT in request.quirks:
            whole = abilities.max_output_tokens or abilities.context_window
            return OutputRange(whole, whole, whole)
        usual = self._usual_output(request)
        most = usual
        if self.wanted_output or self.model.entry.max_output_tokens:
            most = self._possible_output(request)
        elif self.reservation.account.was_cut_off:
            most = min(self._possible_output(request), MAX_OUTPUT_TOKENS)
        # A cut-off answer is continued or visibly cut off. A cut-off summary is neither, so a
        # one-off call needs its whole limit.
        if not _is_a_step(request):
            return OutputRange(most, most, most)
        return OutputRange(min(MIN_OUTPUT_TOKENS, most), usual, most)

    def _charge(self, request: Request, completion: Completion) -> Charge:
        reservation, usage = self.reservation, completion.usage
        if usage.input:
            price = reservation.tariff.tokens(usage.input)
            tokens = 0 if price else usage.input + usage.output
            charge = Charge(price.of(usage) if price else None, usage, tokens=tokens)
        else:  # The server reported no usage.
            written = size_of(AssistantMessage(completion.parts))
            charge = self._estimate(request, max(written, usage.output))
        if completion.cost is not None and not reservation.tariff.free:
            return Charge(nanos(completion.cost), usage, tokens=charge.tokens)
        return charge

    def _unfinished(self, request: Request, output: int) -> Charge:
        """Returns the charge for a call that did not finish.

        The provider may have written, and may go on writing, output that nobody saw.
        """
        if self.reservation.is_strict and self.reservation.reserved:
            return Charge(self.reservation.reserved, estimated=True)
        return self._estimate(request, output)

    def _estimate(self, request: Request, output: int) -> Charge:
        """Returns a high estimate for a call whose usage was never reported."""
        reservation = self.reservation
        usage = Usage(self._input_tokens(request), min(output, self._possible_output(request)))
        if (price := reservation.tariff.tokens(usage.input)) is None:
            return Charge(None, estimated=True, tokens=usage.input + usage.output)
        cost = price.worst(usage)
        return Charge(min(cost, reservation.reserved or cost), estimated=True)

    def _record(self, seconds: float, outcome: str, usage: Usage, charge: Charge) -> None:
        ref, cost, estimated = self.model.ref, charge.cost, charge.estimated
        self.record(
            Activity("model", ref, 0, seconds, outcome, usage=usage, cost=cost, estimated=estimated)
        )

    def _report(self, usage: Usage, charge: Charge, seconds: float) -> None:
        self._record(seconds, "ok", usage, charge)
        cost = "price unknown" if charge.cost is None else in_dollars(charge.cost)
        self.note(
            f"called {self.model.ref} in {seconds * 1000:.0f} ms",
            f"{usage.input} tokens in ({usage.cached} cached), {usage.output} out, {cost}",
        )


def _is_a_step(request: Request) -> bool:
    """Returns whether the request is part of a conversation, unlike a summary, for example."""
    return bool(request.conversation)
