"""``python -m pyro_gsnn.ui``."""

from pyro_gsnn.commands.ui import main

if __name__ == "__main__":
    raise SystemExit(main())
