"""Drives the real daemon through faults, and checks its promises from outside."""
