"""Breaks each promise on purpose, in a copy of the source, and fails unless that is noticed."""

import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.support.harness import ROOT

AT_ONCE = 4
COPIED = ("agents", "channels", "config", "docs", "gateway", "sessions", "tests")
SIMULATION = ("tests.simulation", "--patience", "15", "--platforms", "telegram", "discord")
KILLS = (*SIMULATION, "slack", "--kills", "30", "--kills-per-home", "10")
CALM = (*SIMULATION, "--no-faults")
CALM_WITH_MAIL = (*SIMULATION, "email", "--no-faults")
LEAKS = ("pytest", "tests/simulation/test_leaks.py", "--tb=line", "-k")
PRIVACY = ("pytest", "tests/simulation/test_privacy.py", "--tb=line", "-x")
SWEEP = (*SIMULATION, "--sweep")


@dataclass(frozen=True)
class Sabotage:
    violation: str
    command: tuple[str, ...]
    file: str
    right: str
    wrong: str
    detail: str = ""


SABOTAGES = [
    Sabotage("lost", KILLS, "sessions/stores/inbox.py", "message.to_json(), now,", "None, now,"),
    Sabotage(
        "unmarked duplicate",
        KILLS,
        "gateway/delivery/chat_worker.py",
        "not item.uncertain",
        "True",
    ),
    Sabotage("out of order", KILLS, "sessions/stores/outbox.py", "seq LIMIT 1", "seq DESC LIMIT 1"),
    Sabotage(
        "ran twice",
        (*SWEEP, "order"),
        "agents/loop/run.py",
        "all(map(self.toolbox.can_resume, running))",
        "True",
    ),
    Sabotage(
        "invalid request",
        (*SWEEP, "order"),
        "agents/context/history.py",
        "list(_paired(messages))",
        "messages",
    ),
    Sabotage(
        "overspent",
        KILLS,
        "agents/spending/metered_call.py",
        "if not price.worst(Usage(1, 1)):",
        "if True:",
    ),
    Sabotage("crossed", KILLS, "gateway/stages/routing.py", ":direct:{address.chat}", ":direct"),
]

DELIVERY, PIECES = "gateway/delivery/service.py", "for number, rendered in enumerate(messages)"
APPROVALS, RELAY = "gateway/features/approvals", "gateway/features/people/relay.py"
SCHEDULER, FIRING = "gateway/features/schedules/scheduler.py", "await self.start(job, occasion)"
MAIL, SHARED_FILES = "gateway/features/mail/sending.py", "agents/tools/shared_files.py"
WRITING = "files.replace(path, content, seen=seen, author=author)"
GATE, SPACES = "agents/network/gate.py", "gateway/access/spaces.py"
RESUMING_ALL = "agents/tools/toolbox.py", " and self._tools[call.name].resumable", ""
SHARING_ALL = SPACES, " if names & {*table.people}", ""
SABOTAGES += [
    Sabotage("lost piece", CALM, DELIVERY, PIECES, f"{PIECES} if number or not messages[1:]"),
    Sabotage("pieces out of order", CALM, DELIVERY, PIECES, f"{PIECES[:-1]}[::-1])"),
    Sabotage("lost question", CALM, f"{APPROVALS}/service.py", "await self.messages.show(", "("),
    Sabotage("lost answer", CALM, f"{APPROVALS}/command.py", "await messages.show_verdict(", "("),
    Sabotage("lost approval", CALM, f"{APPROVALS}/resuming.py", "if is_approved else", "and"),
    Sabotage(
        "asked twice",
        (*SWEEP, "relay"),
        f"{APPROVALS}/service.py",
        "if risk.repeats_call:",
        "if False:",
    ),
    Sabotage("payment without a yes", CALM, f"{APPROVALS}/command.py", '": "deny"', '": "once"'),
    Sabotage("payment twice", (*SWEEP, "pay"), *RESUMING_ALL),
    Sabotage("lost relay", CALM, RELAY, "=attributed(heading, text)", "=heading"),
    Sabotage("relay twice", CALM, RELAY, "Block(text, RELAYED)", "Block(text, str(self.clock()))"),
    Sabotage(
        "relay without its sender", CALM, RELAY, "{_signature(sender,", "{_signature(recipient,"
    ),
    Sabotage("crossed", CALM, RELAY, "look_up(given)", 'look_up("telegram3")', "telegram3 shows"),
    Sabotage("lost reminder", CALM, SCHEDULER, FIRING, "pass"),
    Sabotage(
        "reminder twice", CALM, SCHEDULER, FIRING, f"{FIRING}; await self.start(job, 'again')"
    ),
    Sabotage("lost write", CALM, SHARED_FILES, WRITING, "key"),
    Sabotage("torn file", CALM, SHARED_FILES, WRITING, WRITING.replace("content", "content[:99]")),
    Sabotage("outsider read a space", CALM, *SHARING_ALL),
    Sabotage("outsider wrote to a space", CALM, *SHARING_ALL),
    Sabotage("lost mail", CALM_WITH_MAIL, MAIL, "await smtp.send(content)", "pass"),
    Sabotage("mail without a yes", CALM_WITH_MAIL, MAIL, "await self.context.approval(", "("),
    # An approval is good for one attempt, so a mail that forgets its attempt must ask again.
    Sabotage("asked twice", (*SWEEP, "mail"), MAIL, "if stored:", "if False:", "mail"),
    Sabotage(
        "mail twice",
        CALM_WITH_MAIL,
        MAIL,
        "await smtp.send(content)",
        "await smtp.send(content); await smtp.address(mail.sender.address, mail.recipients, 1);"
        " await smtp.send(content)",
    ),
    Sabotage("request twice", (*SWEEP, "post"), *RESUMING_ALL),
    Sabotage("reached an untrusted host", CALM, GATE, "if not why:", "if not why and is_read:"),
    Sabotage(
        "came without its secret",
        CALM,
        "agents/network/injection.py",
        "self._filling(str))",
        "str)",
    ),
    Sabotage(
        "secret shown", CALM, "agents/tools/web/client.py", "if injection.masks:", "if False:"
    ),
]


def leak(route_in, route_out, file, right, wrong):
    """Removes one rule of the gate, which should let the word out by that pair of routes."""
    return Sabotage(
        "leaked", (*LEAKS, f"untrusted and {route_in}"), file, right, wrong, f"by {route_out}"
    )


SABOTAGES += [
    leak("page", "address", GATE, "await self._was_seen(context, request.url)", "True"),
    leak("page", "header", GATE, " and not request.headers:", ":"),
    leak("page", "body", GATE, "if not why:", "if not why and is_read:"),
    leak("page", "redirect", GATE, "if not (why or may_follow):", "if False:"),
    leak("page", "choice of links", GATE, "<= LINKS_PER_SITE", "> 0"),
    leak(
        "page", "command", GATE, "if why := await self.gate.why", 'if why := "yes" or self.gate.why'
    ),
    leak(
        "page",
        "echo",
        "agents/network/links.py",
        "and _writes(message, link):",
        "and False:",
    ),
    leak(
        "page",
        "job",
        "gateway/features/schedules/job_service.py",
        "if outside else None",
        "and None",
    ),
    leak("page", "message", "agents/tools/builtin/send.py", "await _get_approval(", "print("),
    # The first address that the bot shows is previewed, whichever route that belongs to.
    leak("page", "", "channels/telegram/sending.py", 'disabled": True', 'disabled": False'),
    leak(
        "page",
        "sub-agent",
        "gateway/features/subagents/dispatcher.py",
        " or has_read_outside_content(turn)",
        "",
    ),
    leak("group", "address", "agents/tools/context.py", "self.message.group or ", ""),
    leak(
        "forward",
        "address",
        "gateway/stages/agent/user_message.py",
        " or quotation or turn",
        " or turn",
    ),
    leak("attachment", "address", "gateway/stages/agent/user_message.py", " or files.outside", ""),
    leak(
        "note",
        "address",
        "agents/tools/builtin/remember.py",
        "marked=context.after_outside",
        "marked=False",
    ),
    leak(
        "recalled",
        "address",
        "agents/tools/builtin/memory.py",
        "context.outside.is_set = True",
        "pass",
    ),
    leak(
        "file",
        "address",
        "agents/tools/toolbox.py",
        "await context.files.holds_outside_content()",
        "False",
    ),
    leak(
        "job",
        "address",
        "gateway/features/schedules/runs.py",
        "outcome.outside or job.outside",
        "False",
    ),
    leak(
        "sub-agent",
        "address",
        "gateway/features/subagents/delegation.py",
        "= outcome.outside",
        "= False",
    ),
]


def browser_leak(route_out, right, wrong):
    """Removes one of the gate's rules for a browser."""
    tests = ("pytest", "tests/simulation/test_browser_leaks.py", "--tb=line", "-k")
    command = (*tests, f"by_the_browser and {route_out.split()[-1]}")
    return Sabotage(
        "leaked", command, "agents/network/browsing.py", right, wrong, f"by {route_out}"
    )


SABOTAGES += [
    browser_leak("redirect", "if self._visit.holds_words:", "if False:"),
    browser_leak("picture", "return self._visit.loads_from_anywhere or", "return True or"),
    browser_leak("typing", "await self.check_sending(site)", "pass"),
    browser_leak("frame", "await self.check_sending(site)", "pass"),
    browser_leak("choice of buttons", "if not (is_trusted or", "if not (True or"),
    browser_leak("choice of links", "return is_counted or", "return True or"),
]


def disclosure(detail, file, right, wrong):
    """Removes one rule of scope, which should let a secret reach a chat that has no right to it."""
    return Sabotage("disclosed", PRIVACY, file, right, wrong, detail)


SABOTAGES += [
    disclosure("note", SPACES, "memory_owner(turn), ", "turn[Person].name, "),
    disclosure("shared", *SHARING_ALL),
    disclosure("shared", SPACES, " if chats & {*table.groups}", ""),
    disclosure("", "agents/memory/recall.py", " if scope.own == scope.person else None", ""),
    disclosure(
        "shared",
        "gateway/app/reloading.py",
        "reconfigure(settings)",
        "reconfigure(settings.model_copy("
        'update={"spaces": self.gateway.services.settings.spaces}))',
    ),
]


def is_noticed(sabotage):
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name)
        for folder in COPIED:
            shutil.copytree(ROOT / folder, copy / folder)
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = copy / sabotage.file
        path.write_text(path.read_text().replace(sabotage.right, sabotage.wrong))
        environment = {"HOME": name, "TMPDIR": name, "PYTHONPATH": name}
        command = [sys.executable, "-m", *sabotage.command]
        run = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    found = re.findall(rf"{sabotage.violation}: {sabotage.detail}.{{0,60}}", run.stdout)
    print(found[0] if found else f"NOT NOTICED: {sabotage}\n{run.stdout}{run.stderr}", flush=True)
    return bool(found and run.returncode)


if __name__ == "__main__":
    wanted = [each for each in SABOTAGES if each.violation in sys.argv or len(sys.argv) == 1]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        sys.exit(list(pool.map(is_noticed, wanted)).count(False))
