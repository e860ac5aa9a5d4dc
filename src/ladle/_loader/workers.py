"""Where a pass's batches are made: in the caller, on threads or in processes."""

import itertools
import os
import queue
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ladle._data.dataset import arrays
from ladle._data.step import Step
from ladle._kernels.cores import cores
from ladle._loader.maker import Made, Maker
from ladle._loader.sources import FeedPass
from ladle._loader.threads import JOIN_SECONDS, Threads
from ladle._order.plan import Cursor

# Waking a thread costs more than a quick step, so a job holds several: about this much work.
_JOB_SECONDS, _MOST_STEPS_A_JOB = 1e-3, 16
# Left to choose, a loader starts threads once a step takes this long: far sooner for a plain
# gather, which mostly runs without the GIL. Below that, one thread works ahead of a busy loop.
_WORTH_THREADS, _GATHER_WORTH_THREADS, _WORTH_PREFETCH = 200e-6, 15e-6, 100e-6
_MOST_CHOSEN = 8
_PROBES = 3

Job = tuple[list[Step], list[Cursor], Any]
Result = tuple[Made, list[Cursor]]


@dataclass
class Workers:
    maker: Maker
    convert: Callable[[Any], Any] | None
    count: int | None
    """None: in the caller, until timing shows that threads would pay."""
    processes: bool | str
    prefetch: int | None
    timeout: float | None
    _step_seconds: float = float("inf")
    _gap_seconds: float = 0.0
    _probed: bool = False

    def results(
        self, steps: Iterator[tuple[Step, Cursor]], feed: FeedPass | None, first: Cursor
    ) -> Generator[Result, None, None]:
        """What was made of `steps`, in order, each with the cursors that follow its batches."""
        count = self.count
        if count is None and self._probed:
            count = self._choice()
        if not count:
            # Only Ladle's own work is done early: a user's code runs when its batch is asked for.
            most = min(self.prefetch or _MOST_STEPS_A_JOB, _MOST_STEPS_A_JOB) if self._plain else 1
            gaps = [0.0] * _PROBES
            for number, job in enumerate(_jobs(steps, feed, partial(self._job_size, most)), 1):
                result = self._run(self.maker, job)
                paused = time.perf_counter()
                yield result
                gaps[number % _PROBES] = (time.perf_counter() - paused) / len(job[0])
                if self.count is None and number >= _PROBES:
                    self._probed, self._gap_seconds = True, min(gaps)
                    if count := self._choice():
                        first = result[1][-1]
                        break
            else:
                return
        yield from self._ahead(steps, feed, first, count)

    @property
    def _plain(self) -> bool:
        return self.maker.is_columnar and not self.maker.transforms

    def _job_size(self, most: int) -> int:
        return max(1, min(most, int(_JOB_SECONDS / self._step_seconds)))

    def _choice(self) -> int:
        if self._step_seconds > (_GATHER_WORTH_THREADS if self._plain else _WORTH_THREADS):
            return chosen_count()
        return int(self._gap_seconds > _WORTH_PREFETCH)

    def _ahead(
        self, steps: Iterator[tuple[Step, Cursor]], feed: FeedPass | None, due: Cursor, count: int
    ) -> Generator[Result, None, None]:
        # A timeout names one step, so it takes them one at a time.
        most = 1 if self.timeout else _MOST_STEPS_A_JOB
        if self.prefetch:
            most = max(1, min(most, self.prefetch // (2 * count)))
        depth = self.prefetch // most if self.prefetch else 2 * count + 1
        jobs = _jobs(steps, feed, partial(self._job_size, most))
        processes: list[Any] = []
        threads, stuck = None, False
        try:
            if self.processes:
                from ladle._loader.processes import Process

                if getattr(self.maker.source, "_threadsafe", False):
                    arrays([0]).take([0])  # or every forked child would load Numba for itself
                method = self.processes if isinstance(self.processes, str) else None
                for _ in range(count):
                    processes.append(Process(self.maker, method, processes))
            makers = processes or [self.maker] * count
            threads = Threads(jobs, [partial(self._run, maker) for maker in makers], depth)
            threads.start()
            while result := threads.get(self.timeout):
                yield result
                due = result[1][-1]
                threads.release(result)
        except queue.Empty:
            stuck = True
            raise TimeoutError(
                f"step {due.step} of epoch {due.epoch} was not ready after {self.timeout} s; "
                "a source or transform is stuck, or needs a longer timeout"
            ) from None
        finally:
            if threads:
                threads.stop()
            for process in processes:
                process.kill()
            if threads:
                threads.join(0.2 if stuck and not processes else JOIN_SECONDS)
            for process in processes:
                process.close()

    def _run(self, maker: Callable[[list[Step], Any], Made], job: Job) -> Result:
        steps, cursors, held = job
        made = maker(steps, held)
        if self.convert:
            started = time.perf_counter()
            for place, (batch, step) in enumerate(made.pairs):
                try:
                    made.pairs[place] = self.convert(batch), step
                except Exception as error:
                    made.pairs, made.error = made.pairs[:place], error
                    break
            made.converting = time.perf_counter() - started
        seconds = (made.gathering + made.transforming + made.converting) / len(steps) + 1e-6
        # It falls at once and rises slowly, so that compiling or a pause does not mislead it.
        self._step_seconds = min(seconds, self._step_seconds * 1.1)
        return made, cursors


def chosen_count() -> int:
    """Workers for this process, which may share the machine with its job's other ranks."""
    return max(1, min(cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), _MOST_CHOSEN))


def _jobs(
    steps: Iterator[tuple[Step, Cursor]], feed: FeedPass | None, size: Callable[[], int]
) -> Iterator[Job]:
    while True:
        own: list[Step] = []
        cursors: list[Cursor] = []
        failure = None
        try:
            for step, cursor in itertools.islice(steps, size()):
                own.append(step)
                cursors.append(cursor)
        except Exception as error:
            failure = error  # the steps before it are still due
        if own:
            yield own, cursors, feed and feed.hold(own)
        if failure:
            raise failure
        if not own:
            return
