"""Settings as frozen dataclasses. Nothing here imports torch, so ``--help`` is instant."""
