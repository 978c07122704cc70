import pytest

from tests.cluster.nodes import Cluster


@pytest.fixture
async def cluster(world, postgres):
    cluster = Cluster(world, postgres.new_database())
    yield cluster
    for node in cluster.nodes:
        await node.kill()
        print(node.log)
