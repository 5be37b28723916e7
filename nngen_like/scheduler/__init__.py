"""Integer graph -> Plan: the engine's shape, its jobs, tiles and addresses, and predicted cycles."""

from .driver import schedule

__all__ = ["schedule"]
