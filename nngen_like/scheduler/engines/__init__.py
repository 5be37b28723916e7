"""Fits jobs to the circuits of an engine that is already built."""
