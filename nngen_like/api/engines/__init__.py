"""Engines that load their programs from memory: making, saving and opening them."""

from .folder import check_engine_destination, load_engine, save_engine
from .make import make_engine
from .program import export_program
