"""A first look at Ladle: `python examples/demo.py [PATH]`, or `make demo [DATA=PATH]`.

It prints with the command line's private helpers, so it is no pattern for your own programs.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

import ladle
from ladle._cli import measure, options, script, summary
from ladle._cli.terminal import plain, say
from ladle._extras import require

BATCH_SIZE = 128


def demo(
    path: Annotated[Path | None, typer.Argument(help="Left out, RDKit's NCI molecules.")] = None,
    format: options.Format = None,
    option: options.Options = None,
) -> None:
    """Read a dataset, print one batch, and measure the throughput."""
    path = path or Path(require("rdkit.RDConfig", "chem").RDDataDir, "NCI", "first_5K.smi")
    data = ladle.read(path, format, **options.parse(option))
    say(f"{plain(path)}: {summary.samples_of(data)}")

    *_, work = measure.workloads(data)
    loader = ladle.Loader(work.source, BATCH_SIZE, shuffle=True, transform=work.transform)
    say(f"\nA shuffled batch of {min(BATCH_SIZE, len(work.source))} {plain(work.title)}")
    say("\n".join(f"  {line}" for line in summary.batch_lines(next(iter(loader)))))

    result = measure.throughput(work, BATCH_SIZE, seconds=1.0, shuffle=True)
    say("\n  ".join(["\nThroughput", *result.lines()]))


if __name__ == "__main__":
    sys.exit(script(demo))
