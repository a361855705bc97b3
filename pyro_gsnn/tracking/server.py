"""What MLflow's scoring server does with a logged model.

The server and a Python caller reach a pyfunc through the same ``predict``, and MLflow offers no setting that
tells them apart. The server also parses the JSON before any model sees it. So its handler is wrapped.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from pyro_gsnn.errors import InputError
from pyro_gsnn.tracking.store import import_mlflow


def _bad_request(cause: str) -> Exception:
    """Status 400. MLflow hides the cause of any other kind of error."""
    return import_mlflow().MlflowException.invalid_parameter_value(cause)


def _answer(logged: Any, request: Any, params: Any = None) -> Any:
    try:
        return logged.answer(request)
    except InputError as error:
        raise _bad_request(str(error)) from error


def _for_requests(pyfunc: Any) -> Any:
    """A stand-in whose ``predict`` is ``LoggedModel.answer``. Other people's models stay as they are."""
    with suppress(import_mlflow().MlflowException, AttributeError):
        logged = pyfunc.unwrap_python_model().model
        if type(logged).__module__.startswith("pyro_gsnn."):
            return SimpleNamespace(metadata=pyfunc.metadata, predict=partial(_answer, logged))
    return pyfunc


def _invocations(
    handle: Callable[..., Any], data: Any, content_type: str, model: Any, *rest: Any, **named: Any
) -> Any:
    try:
        return handle(data, content_type, _for_requests(model), *rest, **named)
    except RecursionError as error:
        raise _bad_request("The request is nested too deeply. Give lists of flat objects.") from error


@cache
def guard_scoring_server() -> None:
    """From now on, the server of this process reads no file that a request names."""
    import_mlflow()
    server: Any = import_module("mlflow.pyfunc.scoring_server")
    server.invocations = partial(_invocations, server.invocations)
