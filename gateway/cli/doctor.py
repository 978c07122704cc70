"""`tidegate doctor`."""

import textwrap
from collections import Counter

import typer

from config.home import Home
from gateway.checks.doctor import examine
from gateway.checks.findings import Finding
from gateway.cli.common import print_json
from gateway.visible import visible

MARKS = {"ok": ("ok  ", "green"), "warning": ("WARN", "yellow"), "failure": ("FAIL", "red")}


async def run_doctor(home: Home, as_json: bool) -> bool:
    findings = []
    async for finding in examine(home):
        findings.append(finding)
        if not as_json:
            _show(finding)
    levels = Counter(finding.level for finding in findings)
    if as_json:
        report = {"ok": not levels["failure"], "findings": findings}
        print_json(report)
    else:
        print(f"\nFailures: {levels['failure']}. Warnings: {levels['warning']}.")
    return not levels["failure"]


def _show(finding: Finding) -> None:
    mark, colour = MARKS[finding.level]
    words = f"{finding.topic}: {finding.text}" + (f"\nFix: {finding.fix}" if finding.fix else "")
    indented = textwrap.indent(visible(words), " " * 6).lstrip()
    typer.echo(f"{typer.style(mark, fg=colour)}  {indented}")
