from pathlib import Path
from typing import Annotated

import typer

from ladle._cli.summary import count_of
from ladle._cli.terminal import plain, say, size
from ladle._formats.files import existing
from ladle._formats.progress import progress
from ladle._store import verify
from ladle._store.snapshot import latest


def run(stores: Annotated[list[Path], typer.Argument(metavar="STORE...")]) -> None:
    """Read all of a store, and check its checksums, offsets and references."""
    sound = [_check(path) for path in existing(stores)]
    if not all(sound):
        raise typer.Exit(1)


def _check(path: Path) -> bool:
    try:
        snapshot = latest(path)
    except ValueError as error:
        say(plain(error))
        return False
    with progress("Verifying", verify.work(snapshot)) as show:
        done = [0]

        def advance(count: int) -> None:
            done[0] += count
            show(done[0])

        faults = list(verify.faults(snapshot, advance))
    for fault in faults:
        say(plain(f"{path} is damaged: {fault}"))
    if not faults:
        block = snapshot.block
        say(plain(f"{path} is sound: {count_of(block.length, 'sample')}, {size(block.nbytes)}"))
    return not faults
