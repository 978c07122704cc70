import pytest

from tests.gateway.features.scheduling import PRICED
from tests.support.console import api_as


@pytest.fixture
async def api(world, with_plugin):
    """The console's routes, for the holder of the token, with a priced model, caps and a plugin."""
    await world.start(models=PRICED, budgets={"daily": 5, "per_person_daily": 1})
    await world.serve()
    async with api_as(world) as api:
        yield api
