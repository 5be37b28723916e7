"""Plans: a design's choices and its predicted cost, with no RTL."""

from .make import Support, check_support, plan
from .plans import Plan, load_plan

__all__ = ["Plan", "Support", "check_support", "load_plan", "plan"]
