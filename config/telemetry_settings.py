"""The settings of logs and spans."""

from typing import Literal

from config.values import Credential, Name, Table, Url


class TelemetrySettings(Table):
    log_format: Literal["text", "json"] = "text"
    otlp_endpoint: Url | None = None
    """A collector that takes OTLP over HTTP. Without one no spans are made."""
    otlp_token: Credential | None = None
    service_name: Name = "tidegate"
