"""OpenClaw's transcript is a tree. This finds the line through it that the conversation took."""

from gateway.importing.tree import Node

GAP = Node({})
"""Stands for entries that are lost."""


def active_branch(events: list[Node]) -> list[Node]:
    entries = [event for event in events if event["type"].text != "session"]
    if not any(entry["id"].given for entry in entries):
        return _numbered(events)
    parents: list[int | None] = []
    broken: set[int] = set()
    positions: dict[str, int] = {}
    tip: int | None = None
    for position, entry in enumerate(entries):
        # Only what is earlier can be a parent, so there are no cycles.
        named = entry["parentId"]
        is_root = entry.given and "parentId" in entry.value and not named.given
        parents.append(None if is_root else positions.get(named.text, tip))
        if named.given and named.text not in positions:
            broken.add(position)  # Its parent is damaged, so it follows whatever came last.
        if name := entry["id"].text:
            positions[name] = position
        if entry["type"].text == "leaf":
            target = entry["targetId"]
            tip = parents[-1] = positions.get(target.text, tip) if target.given else None
        elif entry.given and entry["appendMode"].text != "side":
            tip = position
    branch = []
    while tip is not None:
        branch.append(entries[tip])
        if tip in broken:
            branch.append(GAP)
        parent = parents[tip]
        tip = parent if parent is not None and parent < tip else None
    return branch[::-1]


def _numbered(events: list[Node]) -> list[Node]:
    """The first version has no ids, and counts lines."""
    return [
        Node(event.value | {"id": n, "firstKeptEntryId": event["firstKeptEntryIndex"].value})
        if event.given
        else GAP
        for n, event in enumerate(events)
    ]


def chapters(branch: list[Node]) -> list[list[Node]]:
    """Split at each reset. What a reset kept goes with what follows it."""
    found: list[list[Node]] = [[]]
    for entry in branch:
        if entry["type"].text != "reset":
            found[-1].append(entry)
            continue
        closed, kept = found[-1], entry["firstKeptEntryId"].text
        cut = next((n for n, each in enumerate(closed) if kept and each["id"].text == kept), None)
        cut = len(closed) if cut is None else cut
        after = [each for each in closed[cut:] if each["type"].text != "compaction"]
        found[-1:] = [closed[:cut], after]
    return found
