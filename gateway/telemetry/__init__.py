"""Metrics and spans, both made from the finished traces."""
