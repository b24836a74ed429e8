"""The files of a run that may never end: its rows wait on disk, not in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from gpubw.model.result import Run
from gpubw.model.transfer import Measured
from gpubw.render.tidy_csv import results_csv, rows_csv
from gpubw.runner.archive import Archive
from gpubw.runner.request import Outputs
from gpubw.store import runfile

REPLAY_FILE = "replay.cfg"
_CHUNK_BYTES = 2**20


def measured_csv(run: Run, measured: Measured) -> str:
    gpus = {gpu.device.label: gpu.device for gpu in run.topology.gpus} if run.topology else {}
    cpu = run.members[0].device
    return rows_csv((gpus.get(row.device, cpu), row) for row in measured.rows)


class Journal(Archive):
    def __init__(self, outputs: Outputs, run: Run, *, for_stdout: bool) -> None:
        """`run` has no results."""
        super().__init__(outputs, run)
        self._run = run
        self._is_wanted = for_stdout or self._folder is not None
        beside = self._folder and self._folder.parent
        new_spool = partial(tempfile.SpooledTemporaryFile, _CHUNK_BYTES, dir=beside)
        self._spools = [new_spool() for _ in range(3)]
        self._lengths = [0, 0, 0]
        self._lost: str | None = None

    def add(self, measured: Measured, replay_line: str) -> None:
        if not self._is_wanted or self._lost:
            return
        parts = (
            runfile.encode_rows(measured.rows, first=not self._lengths[0]),
            measured_csv(self._run, measured).encode(),
            f"# Test {measured.number}\n{replay_line}\n".encode(),
        )
        try:
            for spool, length, part in zip(self._spools, self._lengths, parts, strict=True):
                spool.seek(length)
                spool.write(part)
                spool.flush()
        except OSError as error:
            self._lost = f"cannot keep the results from test {measured.number} on: {error.strerror}"
        else:
            self._lengths = [spool.tell() for spool in self._spools]

    def save(self, run: Run) -> None:
        super().save(replace(run, warnings=(*run.warnings, *filter(None, [self._lost]))))
        self.failure = self.failure or self._lost

    def json(self, run: Run) -> Iterable[bytes]:
        return runfile.encode_around(run, self._read(0))

    def close(self) -> None:
        for spool in self._spools:
            with suppress(OSError):  # A full disk, which has been reported.
                spool.close()

    def _run_files(self, run: Run) -> dict[str, bytes | Iterable[bytes]]:
        return {
            runfile.FILE_NAME: self.json(run),
            "results.csv": chain([results_csv(run).encode()], self._read(1)),
            REPLAY_FILE: self._read(2),
        }

    def _read(self, which: int) -> Iterator[bytes]:
        spool, length = self._spools[which], self._lengths[which]
        spool.seek(0)
        for at in range(0, length, _CHUNK_BYTES):
            yield spool.read(min(_CHUNK_BYTES, length - at))
