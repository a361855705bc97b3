"""The epoch loop, its checkpoints, and its several processes."""
