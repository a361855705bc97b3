"""``python -m pyro_gsnn.attack``."""

from pyro_gsnn.commands.attack import main

if __name__ == "__main__":
    raise SystemExit(main())
