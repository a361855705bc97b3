"""Graphs from users' tables. docs/tables.md states every rule.

``load`` takes the steps in turn:

1. ``specs``: which kinds and edge tables the options name.
2. ``sources``: each as a ``Table``, through ``files/`` or ``typed``.
3. ``columns``: what each column is for, through ``roles`` and ``edges/``. ``keys`` and ``references`` say
   which columns make a key, and which kind a foreign key refers to.
4. ``placing``: the nodes of each kind (``ids``), and the node of each row.
5. ``labelling`` and ``assembly``: labels through ``labels/``, and features through ``features/``.
6. ``schema``: what a model remembers of all this.
"""

from pyro_gsnn.data.tables.load import load_tables, read_tables

__all__ = ["load_tables", "read_tables"]
