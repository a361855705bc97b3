"""A graph in partitions on the workers of a Dask cluster. No process holds all of it."""
