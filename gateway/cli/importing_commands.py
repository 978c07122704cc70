"""Subcommands."""

import typer

app = typer.Typer()
