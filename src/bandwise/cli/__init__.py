"""The command line. Nothing heavy is imported until a command runs."""

import atexit
import gc
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from bandwise._utils.environment import read_thread_limit
from bandwise._utils.errors import InputError
from bandwise.cli.parser import parse_arguments
lazy from bandwise.cli.outputs import open_outputs


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status: 2 for an error, as a shell has it for a signal."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # As an exception, so that temporary files are removed.
    handler = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        _run_command(parse_arguments(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Otherwise the flush at exit would print the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, ImportError, OSError, MemoryError) as error:
        _print_diagnostic("error", str(error) or "out of memory")
        return 2
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0


def _run_command(args: Namespace) -> None:
    # Imports create many objects and no garbage. Scanning them takes a fifth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Each of polars' threads reads several chunks ahead, which would outweigh the batches.
    os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", str(2**19))
    # An idle BLAS thread spins for 2^28 cycles by default, and competes with the imports.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    if (thread_count := min(read_thread_limit() or 8, 8)) < (os.cpu_count() or 1):
        os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count))
    shown_messages: set[str] = set()

    def show_warning_once(message: Warning | str, *details: object) -> None:
        if str(message) not in shown_messages:
            shown_messages.add(str(message))
            _print_diagnostic("warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning_once  # type: ignore[assignment]
        with open_outputs(args) as outputs:
            import_module(f"bandwise.cli.commands.{args.command}").run_command(args, outputs)


def _print_diagnostic(kind: str, message: str) -> None:
    print(f"bandwise: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)
