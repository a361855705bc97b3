"""What the commands share: flags, sources, progress and exit codes. Nothing heavy is imported on import."""
