"""The `recsys` command. Each command imports what it needs, so that `--help` is instant."""

import gc
import os
import sys
from typing import Annotated

import typer

from flows.cli import answers, api, evaluate, reading, releases, runs, serve
from flows.cli.terminal import printable
from recsys.errors import RecsysError

app = typer.Typer(
    help="Turn orders, clicks or ratings into published lists. Try: recsys run demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (runs, reading, answers, evaluate, serve, api, releases):
    for command in module.COMMANDS:
        app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"recsys {version('recsys')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        if len(sys.argv) == 1:
            sys.exit(error.format_message())
        _fail(f"{error.format_message()} See `recsys --help`.", status=2)
    except (typer.Abort, KeyboardInterrupt):
        _fail("interrupted. What was finished is kept for the next run.", status=130)
    except RecsysError as error:
        _fail(*error.lines())
    except BrokenPipeError:  # as in `recsys recommend ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}. Mend that and run again; no release is harmed.")
    except MemoryError:
        _fail(
            "out of memory. Set memory_gb, downsize with --min-ratings, or choose other --models."
        )
    finally:
        gc.freeze()  # spares the interpreter a last search of them all


def _fail(*lines: str, status: int = 1) -> None:
    print("error:", "\n  ".join(map(printable, lines)), file=sys.stderr)
    sys.exit(status)
