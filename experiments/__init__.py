"""The study: grids of fits, their runner and their results. Not part of the wheel."""
