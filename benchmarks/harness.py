"""Times contenders side by side.

A contender is a top-level function of a benchmark script. It sets up, then returns a function that
does one round of work and returns how many items that was. Each contender lives in a process of
its own, in its peer's environment if it has one. They take turns round by round, so that noise
falls on all alike. This file and the scripts' top-level imports must load in every environment.
"""

import contextlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / ".scratch"
DATA = Path(os.environ.get("LADLE_DATA", ROOT.parent / "shared" / "data"))


class Contender:
    """`setup(**options)`, run under `.peers/<peer>` if a peer is named. Options are JSON."""

    def __init__(self, setup, peer=None, **options):
        python = ROOT / ".peers" / peer / "bin" / "python" if peer else Path(sys.executable)
        self.missing = None if python.exists() else f"run benchmarks/install_peers.sh {peer}"
        script = setup.__code__.co_filename
        self.command = [str(python), __file__, script, setup.__name__, json.dumps(options)]


def compare(title, unit, contenders, rounds=5):
    """Print each contender's median rate and the first one's ratio to it; return the medians.

    `contenders` maps labels to `Contender`s. One unmeasured round warms each up.
    """
    print(f"\n{title}: {unit}/s, median of {rounds} rounds (slowest to fastest)", flush=True)
    with contextlib.ExitStack() as stack:
        running = {}
        for label, contender in contenders.items():
            if contender.missing:
                print(f"  {label}: not measured; {contender.missing}")
                continue
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            running[label] = stack.enter_context(subprocess.Popen(contender.command, **pipes))
            stack.callback(running[label].terminate)
            _round(label, running[label])
        rates = {label: [] for label in running}
        for _ in range(rounds):
            for label, process in running.items():
                rates[label].append(_round(label, process))
    medians = {label: statistics.median(found) for label, found in rates.items()}
    first = next(iter(medians.values()))
    width = max(map(len, medians))
    for label, median in medians.items():
        spread = f"({min(rates[label]):,.1f} to {max(rates[label]):,.1f})"
        print(f"  {label:<{width}} {median:>13,.1f} {first / median:>8.2f}x  {spread}", flush=True)
    return medians


def _round(label, process):
    print(file=process.stdin, flush=True)
    answer = process.stdout.readline()
    if not answer:
        raise RuntimeError(f"{label} stopped; its error is above")
    return float(answer)


def _serve(script, name, options):
    # Peers print as they please, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    work = runpy.run_path(script)[name](**json.loads(options))
    for _ in sys.stdin:
        start = time.perf_counter()
        items = work()
        print(items / (time.perf_counter() - start), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
