"""The settings of jobs, the heartbeat and webhooks."""

from config.values import Table


class ScheduleSettings(Table):
    pass


class HeartbeatSettings(Table):
    pass


class HookSettings(Table):
    pass
