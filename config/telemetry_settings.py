"""The settings of logs, metrics and spans."""

from config.values import Table


class TelemetrySettings(Table):
    pass
