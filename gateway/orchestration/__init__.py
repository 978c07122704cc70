"""Work that takes more than one turn: sub-agents, plans and reflection."""
