"""From the options of `gpubw pingpong` to a request, and from its run to text."""

from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import TypeVar

from gpubw.backends.protocols import WORD_BYTES
from gpubw.cli import values
from gpubw.cli.console import as_text, tell
from gpubw.cli.measuring import STYLE, MeasuringOptions
from gpubw.cli.pingpong_session import RankSession
from gpubw.host import launcher
from gpubw.model import pingpong
from gpubw.model.copy import SWEEP_BYTES, doubling
from gpubw.model.errors import BadInputError
from gpubw.model.pingpong import Pairing, Path, PingpongSettings, Place
from gpubw.model.result import Run
from gpubw.model.slow_links import findings, slow_links
from gpubw.model.units import parse_count
from gpubw.render import classic
from gpubw.render.pingpong_table import pingpong_tables
from gpubw.render.tidy_csv import results_csv
from gpubw.runner.local_ranks import STOP_SIGNAL, run_two_ranks
from gpubw.runner.pingpong_setup import PingpongRequest
from gpubw.runner.stop import Stop
from gpubw.store import runfile
from gpubw.workloads.pingpong.pairs import count_pairs

E = TypeVar("E", bound=Enum)


@dataclass(frozen=True, kw_only=True)
class PingpongOptions(MeasuringOptions):
    buffers: str | None
    path: str | None
    min_size: str | None
    max_size: str | None
    slice_size: str | None
    samples: str | None
    pairs: str | None


def run(options: PingpongOptions) -> int:
    return STYLE.guard(partial(_run, options))


def _run(options: PingpongOptions) -> int:
    launch = launcher.detect()
    with Stop(values.hang_seconds(), tell, STOP_SIGNAL) as stop:
        if launch:
            read = partial(read_request, options, launch.size)
            return RankSession(launch, stop, partial(_render, options)).run(read)
        read_request(options, ranks=2)
        if launcher.is_a_rank():
            raise BadInputError(
                "pingpong needs two or more ranks of mpirun or srun, and was started as one: "
                "give -np 2, or no launcher"
            )
        return run_two_ranks(stop)


def read_request(options: PingpongOptions, ranks: int) -> PingpongRequest:
    options.check()
    usual_pairing = Pairing.ALL if ranks <= pingpong.MOST_RANKS_FOR_ALL_PAIRS else Pairing.RING
    sizes = _sizes(options)
    settings = PingpongSettings(
        sizes=sizes,
        may_shrink=options.max_size is None,
        buffers=_buffers(options.buffers),
        path=_named(options.path, "--path", Path.DIRECT, Path.STAGED),
        slice_bytes=_slice_bytes(options.slice_size, sizes[-1]),
        samples=_samples(options.samples),
        pairing=_named(options.pairs, "--pairs", *Pairing) or usual_pairing,
    )
    if settings.buffers == (Place.HOST, Place.HOST) and (settings.path or settings.slice_bytes):
        raise BadInputError("--path and --slice-size are for GPU buffers, and --buffers has none")
    if settings.slice_bytes and settings.path is not Path.STAGED:
        raise BadInputError("--slice-size is for the staged path: add --path staged")
    if options.classic and ranks > 2:
        raise BadInputError(f"--classic has lines for two ranks, and the job has {ranks}")
    if (rows := count_pairs(ranks, settings.pairing) * len(sizes)) > pingpong.MAX_ROWS:
        raise BadInputError(
            f"{ranks} ranks would give {rows} rows, and the limit is {pingpong.MAX_ROWS}: give "
            "--pairs ring, or fewer sizes"
        )
    backend, command = values.backend(options.backend), values.command_line("gpubw")
    return PingpongRequest(settings, backend, options.outputs(), command)


def _render(options: PingpongOptions, run: Run) -> str:
    if options.classic:
        tell("note: as in the old tool, the GB/s column holds GiB/s; the saved run has true GB/s")
        return classic.pingpong_lines(run)
    if not (options.csv or options.json):
        return as_text(pingpong_tables(run))
    for finding in findings(slow_links(run.results)):
        tell(finding)
    return results_csv(run) if options.csv else runfile.encode(run).decode()


def _sizes(options: PingpongOptions) -> tuple[int, ...]:
    least, most = SWEEP_BYTES
    if options.min_size is not None:
        least = _size(options.min_size, "--min-size", WORD_BYTES)
    if options.max_size is not None:
        most = _size(options.max_size, "--max-size", WORD_BYTES)
    if least > most:
        raise BadInputError(f"the sweep would start at {least} bytes and end at {most}")
    return doubling(least, most)


def _size(text: str, what: str, least: int) -> int:
    size_bytes = values.size_bytes(text, what, least, pingpong.MAX_MESSAGE_BYTES)
    if size_bytes % WORD_BYTES:
        raise BadInputError(f"{what} must be a multiple of {WORD_BYTES} bytes, not {size_bytes}")
    return size_bytes


def _slice_bytes(text: str | None, most_bytes: int) -> int | None:
    least = max(pingpong.MIN_SLICE_BYTES, -(-most_bytes // pingpong.MAX_SLICES))
    return None if text is None else _size(text, "--slice-size", least)


def _samples(text: str | None) -> int | None:
    count = None if text is None else parse_count(text, "-n")
    if count is not None and not 1 <= count <= pingpong.MAX_SAMPLES:
        raise BadInputError(f"-n must be from 1 to {pingpong.MAX_SAMPLES}, not {count}")
    return count


def _buffers(text: str | None) -> tuple[Place, Place] | None:
    if text is None:
        return None
    choices = {f"{first.value},{other.value}": (first, other) for first in Place for other in Place}
    if (typed := text.lower().replace(" ", "")) not in choices:
        raise BadInputError(f"--buffers must be one of {' '.join(choices)}, not {text!r}")
    return choices[typed]


def _named(text: str | None, what: str, *choices: E) -> E | None:
    names: dict[str, E | None] = {"auto": None} | {choice.value: choice for choice in choices}
    if (typed := "auto" if text is None else text.strip().lower()) not in names:
        raise BadInputError(f"{what} must be one of {', '.join(names)}, not {text!r}")
    return names[typed]
