"""Open a bundle and run it. Nothing here depends on the compiler."""

from .bundle import Bundle, Connection
from .data import checked_samples, load_samples, save_results
from .execute import BACKENDS, Results, run_bundle
from .manifest import open_bundle

__all__ = [
    "BACKENDS",
    "Bundle",
    "Connection",
    "Results",
    "checked_samples",
    "load_samples",
    "open_bundle",
    "run_bundle",
    "save_results",
]
