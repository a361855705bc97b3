"""The built-in members. Each is one file here, and one line of ``MEMBERS`` in core/options/gsnn.py."""
