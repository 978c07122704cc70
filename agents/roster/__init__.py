"""Every agent there is: the config's, under what owners have defined at run time."""

from agents.roster.definition import BadDefinition
from agents.roster.roster import Entry, Roster

__all__ = ["BadDefinition", "Entry", "Roster"]
