"""The tables of the web chat."""

VERSION_1 = ""
