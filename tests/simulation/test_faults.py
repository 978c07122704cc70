"""Short runs of the simulation. `python -m tests.simulation` makes the long one."""

import sys

import pytest

from tests.simulation import cluster
from tests.simulation.invariants import counts, fates, violations
from tests.simulation.run import STAND_INS, Run, episode
from tests.simulation.sabotage import SABOTAGES
from tests.simulation.scripted import send_one_of_each, sweep
from tests.support.harness import ROOT

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it fills the disk with prlimit"),
    pytest.mark.timeout(400),
]


async def test_the_promises_hold_through_kills_and_faults_when_the_cap_is_reached(tmp_path):
    run = await episode(tmp_path, 2, kills=4, kinds=STAND_INS)
    assert violations(run) == [] and fates(run)["answered"] > 5


@pytest.mark.usefixtures("mail_servers")  # It skips the test where Dovecot is missing.
async def test_the_promises_hold_on_all_seven_channels_with_every_kind_of_traffic(tmp_path):
    async with Run.open(tmp_path, 0) as run:
        await run.start()
        await run.meet_everybody()
        await send_one_of_each(run, patience=60)
        assert violations(run) == []
        assert all(count for name, count in counts(run).items() if "answered on" not in name)
        await run.strike_repeatedly(6)
        await run.calm()
    assert violations(run) == [] and fates(run)["answered"] > 30


@pytest.mark.parametrize("kind", ["order", "delegate"])
async def test_the_promises_hold_through_a_crash_at_every_write_of_a_turn(tmp_path, kind):
    run = await sweep(tmp_path, kind)
    crashes = run.strikes["kills"]
    assert violations(run) == [] and fates(run) == {"answered": crashes + 1} and crashes >= 20


async def test_a_full_disk_holds_everything_up_and_then_it_goes_on_without_a_restart(tmp_path):
    async with Run.open(tmp_path, 0, kinds=STAND_INS) as run:
        await run.start()
        await run.meet_everybody()
        for _ in range(3):
            await run.storm(1)
            run.set_disk(full=True)
            await run.storm(1.5)
            assert "The disk takes no writes" in await run.why_not_ready()
            run.set_disk(full=False)
        await run.calm(patience=40)
        assert violations(run) == [] and run.process.returncode is None


@pytest.mark.parametrize("sabotage", SABOTAGES, ids=lambda each: each.violation)
def test_each_sabotage_still_fits_the_source(sabotage):
    assert (ROOT / sabotage.file).read_text().count(sabotage.right) == 1


async def test_the_promises_hold_on_three_nodes_that_are_struck_in_turn(tmp_path):
    run = await cluster.episode(tmp_path, 1, kills=5, kinds=STAND_INS)
    assert violations(run) == [] and fates(run)["answered"] > 50
