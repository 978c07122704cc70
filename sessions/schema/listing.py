"""The tables behind the list of sessions."""

VERSION_1 = ""
