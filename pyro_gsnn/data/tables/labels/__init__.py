"""From columns to the labels of each task, and to the split."""
