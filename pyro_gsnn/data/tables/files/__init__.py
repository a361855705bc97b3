"""From the bytes of a file to a Table or a matrix. docs/files.md states every rule."""
