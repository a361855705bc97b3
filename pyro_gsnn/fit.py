"""``python -m pyro_gsnn.fit``."""

from pyro_gsnn.commands.fit import main

if __name__ == "__main__":
    raise SystemExit(main())
