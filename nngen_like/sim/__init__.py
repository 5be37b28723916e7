"""RTL + memory image -> outputs and cycles."""

from .runs import Run, run_samples, write_testbench

__all__ = ["Run", "run_samples", "write_testbench"]
