"""Graph -> pipelines in which every operator has logic of its own."""

from .network import unroll
