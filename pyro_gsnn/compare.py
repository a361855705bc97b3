"""``python -m pyro_gsnn.compare``."""

from pyro_gsnn.commands.compare import main

if __name__ == "__main__":
    raise SystemExit(main())
