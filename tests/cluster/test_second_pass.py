"""Stages 1 to 5 see a message where it arrives, and again where its lane is."""

import pytest

from tests.gateway.test_plans import proposed

pytestmark = pytest.mark.usefixtures("with_plugin")


@pytest.mark.parametrize("words", ["/plan reject {}", "no"])
async def test_a_rejected_plan_is_said_to_be_dropped_and_is_gone(world, cluster, words):
    await world.start()
    code = await proposed(world)
    assert await world.ask(words.format(code)) == "The plan is dropped."
    await world.settled()
    assert not cluster.rows("SELECT 1 FROM workflows") and len(world.model.requests) == 1
