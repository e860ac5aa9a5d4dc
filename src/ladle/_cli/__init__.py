"""The `ladle` command: finds the commands and reports their errors."""

import importlib
import importlib.metadata
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from ladle._cli import commands
from ladle._cli.terminal import plain

_BAD_INPUT = (ValueError, TypeError, LookupError, OSError, ModuleNotFoundError, MemoryError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code: 1 for bad input, 2 for bad usage."""
    app = _app()
    app.callback()(_ladle)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").run)
    arguments = sys.argv[1:] if arguments is None else arguments
    return _execute(app, arguments or ["--help"], "ladle")


def script(run: Callable[..., Any]) -> int:
    """Run one function as a program of its own, with the errors and exit codes of `main`."""
    app = _app()
    app.command()(run)
    return _execute(app, sys.argv[1:], os.path.basename(sys.argv[0]))


def _app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _execute(app: typer.Typer, arguments: Sequence[str], name: str) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            code = app(list(arguments), prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # Whoever read the output has left, and Python would flush into the pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except _UsageError as error:
        _report("error", f"{error.format_message()} (see --help)")
        return 2
    except _BAD_INPUT as error:
        if os.environ.get("LADLE_TRACEBACK"):
            raise
        message = error.args[0] if isinstance(error, KeyError) and error.args else error
        if isinstance(error, FileExistsError):
            message = re.sub(r"\b(overwrite|append)=True", r"--\1", str(error))
        notes = getattr(error, "__notes__", [])
        _report("error", "; ".join([str(message) or type(error).__name__, *notes]))
        return 1
    return code if isinstance(code, int) else 0


# Typer does not export this class, and its releases differ in where it lives.
_UsageError: Any = typer.BadParameter.__base__


def _report(kind: str, message: object) -> None:
    print(f"{kind}: {plain(message)}", file=sys.stderr)


def _print_version(wanted: bool) -> None:
    if wanted:
        print("ladle", importlib.metadata.version("ladle"))
        raise typer.Exit


def _ladle(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Training data into batches, at memory speed."""
