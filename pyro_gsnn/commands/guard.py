"""Exit codes and signals: 0, 2 for bad input, 130 when interrupted."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyro_gsnn.core.secrets import message_without_secrets, without_secrets
from pyro_gsnn.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130  # argparse's status, and the shell's for SIGINT
_OBJECTS_A_COLLECTION = 50_000  # Python's own 700 suits small programs
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Schedulers and containers stop a job with SIGTERM; it should keep what Ctrl-C keeps."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _collect_garbage_rarely() -> None:
    """Python would search the libraries' many lasting objects again and again, and once more at exit.

    It is process state, so only commands call this.
    """
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)


def _use_huge_pages() -> None:
    """For torch's large tensors, as NumPy does for its own. Products on a large graph are then twice as fast.

    torch reads the setting at its first tensor, and warns if Linux can't honour it.
    """
    if _HUGE_PAGES.exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def say(text: str = "", *, aside: bool = False) -> None:
    """Print a line, to stderr if ``aside``. Neither a narrow encoding nor a closed pipe stops the job."""
    stream = sys.stderr if aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run_command(command: Callable[[], int | None]) -> int:
    """Run a command's body and return its exit status. Faults that the user can cure get no traceback."""
    _collect_garbage_rarely()
    _use_huge_pages()
    try:
        with _terminate_as_interrupt():
            return command() or 0
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        return stop.code or 0
    except InputError as error:
        say(f"error: {message_without_secrets(str(error))}", aside=True)
        return BAD_INPUT
    except OSError as error:
        if not error.strerror:
            raise
        where = f": {without_secrets(str(error.filename))}" if error.filename else ""
        say(f"error: {error.strerror}{where}. Check the path, its permissions and the disk.", aside=True)
        return BAD_INPUT
    except MemoryError:
        say("error: Out of memory. Check the sizes that the input states, or allow more memory.", aside=True)
        return BAD_INPUT
    except KeyboardInterrupt:
        say("Interrupted.", aside=True)
        return INTERRUPTED


@contextmanager
def current_folder_importable() -> Iterator[None]:
    """Let ``module:name`` find a file in the current folder, as it does under ``python -m``.

    The folder goes last, so that a user's mlflow.py or data.py can't stand in for a library.
    """
    folder, before = os.getcwd(), list(sys.path)
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path[:] = before
