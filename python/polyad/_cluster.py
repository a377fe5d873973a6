"""Running passes on a Dask cluster. Each worker serves the chunks that it holds, so no chunk travels."""

import asyncio
import itertools
import os
import uuid
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from polyad import _core
from polyad._arguments import floats

BATCH = 1 << 28
"""The bytes of the chunks that one task takes, and so needs in memory at once."""

PARTITIONS = 4
"""The partitions of a sparse tensor that one task takes."""

POLL = 0.5
"""The seconds after which a pass that is not done checks that its workers are still there."""

_KEPT: dict[tuple[str, int], dict[tuple[int, ...], tuple[int, _core.Kept]]] = {}
"""On a worker: for each state and each chunk's origin, the passes that it has seen and what it keeps."""


class StateLostError(Exception):
    """A chunk is on a worker that has not seen all the passes before this one."""


def _serve(job: bytes, state: Any, client: int, origins: list[Any], earlier: bytes | None, *chunks: Any) -> bytes:
    from distributed import get_worker

    if os.getpid() != client and _core.get_threads() != (threads := get_worker().state.nthreads):
        _core.set_threads(threads)
    key, step = state or (None, 0)
    own = _KEPT.setdefault(key, {}) if key else {}
    kept = [own.pop(origin, (0, _core.Kept())) for origin in origins]
    if any(seen != step for seen, _ in kept):
        raise StateLostError
    states = [state for _, state in kept]
    if isinstance(chunks[0], _core.Entries):
        answer = _core.serve_sparse(job, list(zip(chunks, states, strict=True)), earlier)
    else:
        answer = _core.serve(job, list(zip(origins, map(floats, chunks), states, strict=True)), earlier)
    own.update({origin: (step + 1, state) for origin, (_, state) in zip(origins, kept, strict=True)})
    return answer


def _release(key: tuple[str, int]) -> None:
    _KEPT.pop(key, None)


class Cluster:
    def __init__(self, client: Any, chunks: dict[tuple[int, ...], Any], batch: int) -> None:
        """``chunks`` has the future of each chunk by its origin, and a task takes ``batch`` of them."""
        self.client, self.chunks, self.batch = client, chunks, batch
        self.name, self.steps = uuid.uuid4().hex, dict[int, int]()
        self.homes: dict[str, list[tuple[int, ...]]] = {}

    @classmethod
    def of_array(cls, client: Any, x: Any) -> "Cluster":
        from distributed import futures_of

        x = client.persist(x)
        starts = [[0, *itertools.accumulate(lengths)] for lengths in x.chunks]
        futures = sorted(futures_of(x), key=lambda future: future.key[1:])
        chunks = {tuple(own[at] for own, at in zip(starts, future.key[1:], strict=True)): future for future in futures}
        return cls(client, chunks, max(1, BATCH // max(1, x.dtype.itemsize * int(np.prod(x.chunksize)))))

    @classmethod
    def of_partitions(cls, client: Any, partitions: list[Any]) -> "Cluster":
        """The delayed partitions of a sparse tensor. Each has its number for an origin."""
        return cls(client, {(number,): own for number, own in enumerate(client.compute(partitions))}, PARTITIONS)

    def _find(self) -> None:
        """Waits until every chunk is computed, which Dask does again for one that was lost, and notes where it is."""
        from distributed import wait

        wait(futures := list(self.chunks.values()))
        for future in futures:
            if future.status == "error":
                future.result()
        holders, self.homes = self.client.who_has(futures), {}
        for origin, future in self.chunks.items():
            self.homes.setdefault(min(holders.get(future.key) or [""]), []).append(origin)

    def _has_its_workers(self) -> bool:
        return bool(self.homes) and self.homes.keys() - {""} <= self.client.nthreads().keys()

    def _gather(self, answers: list[Any]) -> list[bytes]:
        """The results. A task that is bound to a lost worker would wait for ever, so the workers are watched."""
        from distributed import wait

        while True:
            try:
                wait(answers, timeout=POLL)
            except asyncio.TimeoutError:
                if not self._has_its_workers():
                    self.client.cancel(answers)
                    raise StateLostError from None
            else:
                return list(self.client.gather(answers))

    def run(self, job: bytes, state: int | None) -> list[bytes] | None:
        from distributed import KilledWorker

        if "" in self.homes or not self._has_its_workers():
            self._find()
        step = None if state is None else ((self.name, state), self.steps.get(state, 0))
        answers = []
        for worker, origins in self.homes.items():
            # Only a task that allows no other worker is safe from work stealing, which would part it from its state.
            answer, where = None, {"workers": [worker]} if worker else {}
            # The job holds the factors, and goes to a worker once however many tasks it has.
            sent = self.client.submit(bytes, job, pure=False, **where) if len(origins) > self.batch else job
            for start in range(0, len(origins), self.batch):
                some = origins[start : start + self.batch]
                chunks = (self.chunks[origin] for origin in some)
                answer = self.client.submit(_serve, sent, step, os.getpid(), some, answer, *chunks, pure=False, **where)
            answers.append(answer)
        try:
            found = self._gather(answers)
        except (StateLostError, KilledWorker, CancelledError):
            self.homes = {}
            return None
        if state is not None:
            self.steps[state] = self.steps.get(state, 0) + 1
        return found

    def release(self, state: int) -> None:
        self.client.run(_release, (self.name, state), on_error="ignore")


def present_client() -> Any:
    """The client of a cluster, if there is one."""
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None
