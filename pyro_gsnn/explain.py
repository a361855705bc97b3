"""``python -m pyro_gsnn.explain``."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pyro_gsnn.commands.explain import main


class _Callable(ModuleType):
    """Importing this module puts it in the place of the function ``pyro_gsnn.explain``, so it calls that."""

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """Under this name, ``inspect.signature`` finds the function's arguments."""
        from pyro_gsnn.explanation.explainer import explain

        return explain

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


if __name__ == "__main__":
    raise SystemExit(main())
sys.modules[__name__].__class__ = _Callable
