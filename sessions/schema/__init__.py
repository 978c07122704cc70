"""The tables of state.db. Its `user_version` counts the migrations applied: only ever append."""

from sessions.schema import core, listing, web

MIGRATIONS = (core.VERSION_1 + listing.VERSION_1 + web.VERSION_1,)
