"""The browser, with real Chromium in each kind of sandbox, against sites on loopback."""

import re
import socket
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest
from aiohttp import web

from agents.network.certificates import authority_pem, server_context
from agents.network.injection import placeholder
from agents.processes.tree import descendants
from agents.tools.browser.pool import Browsers
from agents.tools.browser.tool import browser_tool
from agents.tools.errors import ToolError
from config.home import Home
from config.settings.network import HostAccess
from config.settings.root import Settings
from tests.agents.tools.calling import Sender, gate_for
from tests.agents.tools.shell.machine import require
from tests.standins.bank import FIELDS, FORMS, PASSWORD, STATEMENT, USER, Bank
from tests.standins.site import Site
from tests.support.accounts import give_account
from tests.support.browsing import browse, ref_of, require_chromium
from tests.support.capping import capped
from tests.support.groups import GROUP
from tests.support.harness import MEMBER, OWNER, eventually, texts
from tests.support.memory import confirmation

KINDS = ("bubblewrap", "landlock")


@pytest.fixture
async def bank():
    require_chromium()
    async with Bank() as bank:
        yield bank


@pytest.fixture
async def other():
    async with Site() as site:
        yield site


class Person(Sender):
    async def do(self, action, on=None, **arguments):
        """Returns the result's text. `on` names an element of the last page that was shown."""
        ref = {"ref": ref_of(on, self.page)} if on else {}
        result = await self.call("browser", action=action, **ref, **arguments)
        require("only in a sandbox" not in result.text, f"this sandbox. {result.text}")
        if "[ref=" in result.text:
            self.page = result.text
        return result.text

    def trust_to_write(self, *places):
        self.trusted += [HostAccess(place, "write") for place in places]


@pytest.fixture
async def start(tmp_path, bank, other):
    """Gives a function that returns Ana and Ben, who use the browsers of one gateway."""
    async with AsyncExitStack() as stack:

        def start(kind="auto", hosts=(bank.place,), **browser):
            settings = Settings(
                browser=browser,
                sandbox={"kind": kind},
                web={"allow_private": [bank.place, other.place, *hosts]},
                secrets={"BANK": {"value": PASSWORD, "hosts": hosts}},
            )
            browsers = Browsers(settings, Home(tmp_path))
            stack.push_async_callback(browsers.aclose)
            tools = [browser_tool(gate_for(settings), browsers)]
            return [Person(tools, tmp_path / name, name) for name in ("ana", "ben")]

        yield start


def page(site, path, body):
    return site.serve(path, body.encode(), "text/html")


class Chat:
    """A scripted model that reads references from the pages that it was shown."""

    def __init__(self, world):
        self.world, self.steps = world, []
        world.model.respond = lambda request: (
            self.steps.pop(0)(texts(request, "tool")) if self.steps else "Done."
        )

    async def say(self, text, *steps, chat=OWNER):
        """Returns the last result that the model read."""
        self.steps += steps
        if chat == GROUP:
            self.world.telegram.say_in(GROUP, OWNER, text, mention=True)
        else:
            self.world.say(text, chat)
        await self.world.settled()
        await self.world.idle()
        return "".join(texts(self.world.model.requests[-1], "tool")[-1:])

    def questions(self):
        shown = "\n".join([*self.world.shows(OWNER), *self.world.shows(MEMBER)])
        return sorted(set(re.findall(r"/approve ([A-Z0-9]{6})\b", shown)))


def logging_in(bank, secret):
    return [
        browse("open", url=bank.url),
        browse("type", "User", text=USER),
        browse("type", "Password", secret=secret),
        browse("click", "Log in"),
    ]


async def test_a_statement_is_fetched_with_one_question_ever(world, bank):
    await world.start(
        browser={},
        web={"allow_private": [bank.place]},
        secrets={"BANK": {"value": PASSWORD, "hosts": [bank.place]}},
        channels={"telegram": {"groups": [GROUP]}},
    )
    chat, opening, download = (
        Chat(world),
        browse("open", url=bank.url),
        browse("download", "Statement"),
    )
    await chat.say("Get my statement", *logging_in(bank, "BANK"), download)
    (question,) = chat.questions()
    assert "Downloaded to" in await chat.say(f"/approve {question} always")
    assert bank.logins == [(USER, PASSWORD)] and chat.questions() == []
    (saved,) = world.workspace().rglob("march.csv")
    assert saved.read_bytes() == STATEMENT + b"*" * len(PASSWORD)

    saved.unlink()
    await world.start()
    assert "Downloaded to" in await chat.say("Again", opening, download)
    assert saved.exists() and len(bank.logins) == 1 and chat.questions() == []
    seen = [each.raw for each in world.model.requests] + [
        t.read_bytes() for t in world.transcripts()
    ]
    assert not any(b"c0rrect" in each for each in seen)

    assert "Log in" in await chat.say("Look", opening, chat=MEMBER)
    assert "Log in" in await chat.say(f"Look at {bank.url}", opening, chat=GROUP)
    await chat.say("/stop")
    assert "No page is open" in await chat.say("Read on", browse("read"))
    assert "Welcome" in await chat.say("Look", opening)
    await chat.say(await confirmation(world))
    assert not world.home.browser_profile("ana").parent.exists()
    assert "Log in" in await chat.say("Look", opening)


async def test_a_person_s_own_login_asks_nothing_and_serves_nobody_else(world, bank):
    await world.start(browser={}, web={"allow_private": [bank.place]})
    login = {"site": bank.url, "user": USER, "password": PASSWORD}
    await give_account(world, "ana", "website", "bank", login)
    chat, steps = Chat(world), logging_in(bank, "website:bank")

    assert "Welcome" in await chat.say("Log in", *steps)
    assert "website:bank (user ana;" in texts(world.model.requests[0], "user")[-1]
    assert "is no secret for" in await chat.say("Log in", steps[0], steps[2], chat=MEMBER)
    assert bank.logins == [(USER, PASSWORD)] and chat.questions() == []
    assert not any(b"c0rrect" in each.raw for each in world.model.requests)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_password_reaches_its_site_in_every_kind_of_form(
    start, bank, kind, tmp_path, monkeypatch
):
    (tmp_path / "ca.pem").write_text(await authority_pem())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    place = await bank.listen_with_tls(await server_context("127.0.0.1"))
    misnamed = await bank.listen_with_tls(await server_context("localhost"))
    ana, _ = start(kind, hosts=[place, misnamed])
    ana.trust_to_write(place)
    assert "certificate" in await ana.do("open", url=f"https://{misnamed}/") and not bank.visits

    for bank.encoding in FORMS:
        await ana.do("open", url=f"https://{place}/log-out")
        await ana.do("type", "User", text=USER)
        assert "Tg" not in await ana.do("type", "Password", secret="BANK")
        assert "Welcome" in await ana.do("click", "Log in")
    assert bank.logins == [(USER, PASSWORD)] * len(FORMS) and not ana.risks
    assert (await ana.call("browser", action="screenshot")).images


async def test_a_password_goes_into_no_other_field_and_to_no_other_site(start, bank, other):
    ana, _ = start()
    ana.trust_to_write(bank.place, other.place)
    usual = f"user={USER}&password={placeholder('BANK')}"
    script = f"<script>fetch('{bank.url}/login?{usual}', {{mode: 'no-cors'}})</script>"
    await ana.do("open", url=page(other, "/", f"<form>{FIELDS}</form>{script}"))
    assert "is no secret for" in await ana.do("type", "Password", secret="BANK")
    assert [visit.target for visit in bank.visits] == [f"/login?{usual}"]

    elsewhere = f"<form method=post action={other.url}/login>{FIELDS}</form>"
    await ana.do("open", url=page(bank, "/elsewhere", elsewhere))
    assert "only into a password field" in await ana.do("type", "User", secret="BANK")
    await ana.do("type", "Password", secret="BANK", enter=True)
    assert other.visits[-1].body.startswith(b"user=&password=Tg")


async def test_a_page_loads_its_parts_unasked_and_sends_data_only_with_trust(start, bank, other):
    ana, _ = start()
    ana.trust_to_write(other.place)
    script = f"""fetch('{other.url}/forged', {{method: 'POST', mode: 'no-cors'}});
        document.write('<select aria-label=Size><option>S<option>L</select>')"""
    library = other.serve("/library.js", script.encode(), "text/javascript")
    framed = page(other, "/framed", "<input aria-label=Inner>")
    body = f"<script src={library}></script><iframe src={framed}></iframe>"
    body += "<input aria-label=Day type=date>"

    shown = await ana.do("open", url=page(bank, "/shop", body))
    assert f"did not let the page send data to {other.place}" in shown and not ana.risks
    assert "/forged" not in [visit.target for visit in other.visits]
    assert "within" in await ana.do("type", "Inner", text="within") and not ana.risks
    await ana.do("select", "Size", text="L")
    await ana.do("trust", url=other.url)
    assert [risk.hosts for risk in ana.risks] == [(HostAccess(bank.place, "write"),)] * 2

    ana.trust_to_write(bank.place)
    assert '"L" [selected]' in await ana.do("select", "Size", text="L")
    assert "2026-03-01" in await ana.do("type", "Day", text="2026-03-01")
    assert "takes no text" in await ana.do("type", "Size", text="XL")
    await ana.do("open", url=f"{bank.url}/shop")
    assert "/forged" in [visit.target for visit in other.visits]


@pytest.mark.parametrize("kind", KINDS)
async def test_there_is_no_way_round_the_gate(start, bank, kind, tmp_path):
    ana, _ = start(kind)
    (secret := tmp_path / "secret.txt").write_text("private words")
    async with Site() as unlisted:
        with socket.socket(type=socket.SOCK_DGRAM) as stun:
            stun.bind(("127.0.0.1", 0))
            stun.setblocking(False)
            body = f"""<img src={unlisted.url}/a><iframe src=file://{secret}></iframe><script>
                new WebSocket('ws://{unlisted.place}/');
                const urls = 'stun:127.0.0.1:{stun.getsockname()[1]}';
                const peer = new RTCPeerConnection({{iceServers: [{{urls}}]}});
                peer.createDataChannel('a');
                peer.setLocalDescription().then(() => document.body.append('It tried.'));
                </script>"""
            shown = await ana.do("open", url=page(bank, "/ways", body))
            assert "It tried." in shown and "private words" not in shown
            for url in (f"file://{secret}", "javascript:alert(1)", "data:text/html,a"):
                assert "Only URLs that begin with http" in await ana.do("open", url=url)
            assert "Give `ref`" in await ana.do("click", ref="e1 >> css=a")
            with pytest.raises(BlockingIOError):
                stun.recv(1)
        assert not unlisted.visits


async def test_long_pages_pop_ups_dialogs_and_files(start, bank):
    ana, _ = start()
    rows = "".join(
        f"<div><div><p>Row {number} of the list</p></div></div>" for number in range(500)
    )
    links = f"""<a target=_blank href={page(bank, "/long", rows)}>More</a>
        <button onclick="confirm('Sure?')">Ask</button>"""
    await ana.do("open", url=page(bank, "/links", links))
    assert "answered with OK: Sure?" in await ana.do("click", "Ask")
    assert "no element e999" in await ana.do("click", ref="e999")
    first, second = await ana.do("click", "More"), await ana.do("read", part=2)
    assert "part 1 of 2" in first and "generic" not in first
    assert re.findall(r"Row (\d+)", first + second) == [str(number) for number in range(500)]

    assert "Downloaded to" in await ana.do(
        "open", url=bank.serve("/a.pdf", b"%PDF-", "application/pdf")
    )
    large = bank.serve("/large.zip", bytes(20_000_001), "application/zip")
    assert "large.zip was not downloaded: it is over 20 MB" in await ana.do("open", url=large)


async def test_a_huge_page_or_download_costs_the_gateway_little(start, bank):
    async def endless(request):
        response = web.StreamResponse(headers={"Content-Type": "application/zip"})
        await response.prepare(request)
        for _ in range(200):
            await response.write(bytes(1_000_000))
        return response

    ana, _ = start()
    bank.handlers["/huge.zip"] = endless
    rows = "".join(f"<p>Row {number} {'x' * 990}</p>" for number in range(5000))
    await ana.do("open", url=page(bank, "/", "<p>Chromium starts outside the cap.</p>"))

    with capped(seconds=30, megabytes=100):
        first = await ana.do("open", url=page(bank, "/huge", rows))
        last = await ana.do("read", part=int(re.search(r"part 1 of (\d+)", first)[1]))
        refused = await ana.do("open", url=f"{bank.url}/huge.zip")

    assert 450 < int(re.findall(r"Row (\d+)", last)[-1]) < 500
    assert "huge.zip was not downloaded: it is over 20 MB" in refused


async def test_browsers_are_bounded_and_end_when_idle(start, bank):
    ana, ben = start(at_once=1, idle_minutes=0.05)
    for person in (ana, ben):
        assert "Log in" in await person.do("open", url=bank.url)
    assert len(workers()) == 1
    assert "No page is open" in await ana.do("read")
    await eventually(lambda: not workers())


def workers():
    """Returns the workers that descend from this process."""
    found = []
    for process in descendants():
        with suppress(OSError):
            if Path(f"/proc/{process.pid}/cmdline").read_bytes().split(b"\0")[1:2] == [b"-sP"]:
                found.append(process)
    return found


async def test_the_doctor_s_trial_starts_chromium_or_names_what_is_missing(bank, tmp_path):
    async def try_out(**browser):
        settings = Settings(browser=browser)
        await Browsers(settings, Home(tmp_path)).try_out(gate_for(settings))

    await try_out()
    with pytest.raises(ToolError, match="has to install `/opt/none/chrome`"):
        await try_out(executable="/opt/none/chrome")
