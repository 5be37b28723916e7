"""The trade between cycles and area, and its confirmation by simulation and synthesis."""

from .front import Candidate, Front, tune

__all__ = ["Candidate", "Front", "tune"]
