"""How long the adapter waits for things."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    connect: float = 10
    answer: float = 30
    transfer: float = 300
    """For a whole file."""
    nicety: float = 1
    """For a call that the work can do without, such as looking up a name."""
    ping: float = 10
    """A socket that is quiet for this long is pinged, and has half as long again to answer."""
    reconnect: float = 1
    """The least time between sockets when Slack asks for a new one."""
    rivalry: float = 180
    """For how long history is read before each message, if the app had another socket open."""
    sweep: float = 900
    """Between looks through history for messages whose events never came."""
    rivalry_sweep: float = 30
    """The same while another socket may swallow them."""
    retry: float = 5
    """Before a failed look through history is repeated."""
    hold: float = 30
    """How long a new message may wait for a rate limit on its chat's history, to keep its place."""
    lateness: float = 120
    """How far an event may lag behind its message, counting any error in this machine's clock."""
