"""Graphs from users' tables. docs/tables.md states every rule."""

from pyro_gsnn.data.tables.load import load_tables, read_tables

__all__ = ["load_tables", "read_tables"]
