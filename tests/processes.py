"""Real processes, forked where that is safe: a new Python spends seconds on importing torch and MLflow."""

import multiprocessing
import os
import sys
from contextlib import contextmanager

import torch

START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def _run(main, arguments, folder):
    torch.set_num_threads(1)  # OpenMP's threads don't survive a fork
    os.chdir(folder)
    sys.exit(main(arguments))


@contextmanager
def started(main, arguments, folder="."):
    """Yields the process that runs a command's ``main``, and ends it after the block if it still runs."""
    words = [str(argument) for argument in arguments]
    process = multiprocessing.get_context(START_METHOD).Process(target=_run, args=(main, words, folder))
    process.start()
    try:
        yield process
    finally:
        process.terminate()
        process.join()


def exit_code(process, seconds=600):
    process.join(seconds)
    assert not process.is_alive()
    return process.exitcode
