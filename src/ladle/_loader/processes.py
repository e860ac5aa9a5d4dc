"""A worker process, which one of the loader's threads drives.

Batches come back as bytes through a socket. With no shared memory, a batch that is kept holds no
descriptor, and a killed process leaves nothing behind.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import pickle
import signal
import sys
import traceback
from typing import Any

from ladle._data.step import Step
from ladle._loader.maker import Made, Maker


class WorkerTraceback(Exception):
    """Where in a worker process an error was raised."""


class Process:
    def __init__(self, maker: Maker, method: str | None, others: list["Process"]) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, theirs = context.Pipe()
        # A forked child must close the parent's ends, or it would outlive a killed parent.
        inherited = [own._pipe for own in (*others, self) if context.get_start_method() == "fork"]
        self._process = context.Process(
            target=_serve, args=(maker, theirs, inherited), name="ladle-worker", daemon=True
        )
        with theirs:
            try:
                self._process.start()
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                self._pipe.close()
                error.add_note("a spawned worker needs a source and transforms that pickle")
                raise

    def __call__(self, steps: list[Step], held: Any) -> Made:
        with contextlib.suppress(EOFError, OSError):
            self._pipe.send((steps, held))
            if self._pipe in multiprocessing.connection.wait([self._pipe, self._process.sentinel]):
                made, trace = self._pipe.recv()
                if made.error is not None:
                    made.error.__cause__ = WorkerTraceback(f"\n{trace}")
                return made
        self._process.join(1)
        raise RuntimeError(
            f"worker process {self._process.pid} died (exit code {self._process.exitcode}) at step "
            f"{steps[0].index} of epoch {steps[0].epoch}; -9 often means that memory ran out"
        )

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.join()
        self._pipe.close()


def _serve(maker: Maker, pipe: Any, inherited: list[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    for end in inherited:
        end.close()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(_packed(maker(*pipe.recv())))


def _packed(made: Made) -> bytes:
    trace = "".join(traceback.format_exception(made.error)) if made.error is not None else ""
    try:
        pickle.loads(pickle.dumps(made.error))
    except Exception:
        made.error = RuntimeError("".join(traceback.format_exception_only(made.error)).strip())
    try:
        # Plain pickle, since multiprocessing's would put torch tensors in shared memory.
        return pickle.dumps((made, trace), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return _packed(Made(error=TypeError(f"a batch must pickle to leave its process: {error}")))
