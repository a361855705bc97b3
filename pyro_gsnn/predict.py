"""``python -m pyro_gsnn.predict``."""

from pyro_gsnn.commands.predict import main

if __name__ == "__main__":
    raise SystemExit(main())
