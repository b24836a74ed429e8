"""From the options of `gpubw stream` to a job."""

from dataclasses import dataclass
from functools import partial

from gpubw.cli import values
from gpubw.cli.console import as_text, show
from gpubw.cli.job import ErrorStyle, Job
from gpubw.cli.session import run_job
from gpubw.host import launcher
from gpubw.model.choices import Precision
from gpubw.model.errors import BadInputError, ExitCode
from gpubw.model.result import Run
from gpubw.model.stream import Kernel, StreamSettings
from gpubw.render import stream_csv, terminal
from gpubw.runner.request import Outputs, StreamRequest, Target
from gpubw.runner.seats import visible_devices
from gpubw.store import runfile

_STYLE = ErrorStyle()


@dataclass(frozen=True, kw_only=True)
class StreamOptions:
    size: str | None
    iterations: str
    precision: str | None
    use_float: bool
    device: str | None
    list_devices: bool
    kernels: str | None
    triad_only: bool
    nstream_only: bool
    timer: str | None
    shape: str
    backend: str | None
    threads: str | None
    write: bool
    name: str | None
    out: str | None
    no_save: bool
    csv: bool
    json: bool
    mibibytes: bool
    unknown: tuple[str, ...]


def run(options: StreamOptions) -> int:
    return _STYLE.guard(partial(_list_devices if options.list_devices else _measure, options))


def _list_devices(options: StreamOptions) -> int:
    show(terminal.device_list(visible_devices(Target(values.backend(options.backend)))))
    return ExitCode.OK


def _measure(options: StreamOptions) -> int:
    launch = launcher.detect()
    return run_job(partial(_job, options, launch), launch, _STYLE)


def _job(options: StreamOptions, launch: launcher.Launch | None) -> Job:
    if options.unknown:
        raise BadInputError(f"unknown option or argument {options.unknown[0]!r} (try --help)")
    if options.csv and options.json:
        raise BadInputError("give --csv or --json, not both: each takes over stdout")
    settings = StreamSettings(
        elements=None if options.size is None else values.elements(options.size),
        iterations=values.iterations(options.iterations),
        precision=_precision(options),
        kernels=_kernels(options),
        timer=None if options.timer is None else values.timer(options.timer),
        shapes=values.shapes(options.shape),
    )
    target = Target(
        backend=values.backend(options.backend),
        devices=None if options.device is None else values.devices(options.device, launch),
        threads=None if options.threads is None else values.threads(options.threads),
    )
    folder = values.data_directory(options.out)
    writes_csv = options.write or options.name is not None
    outputs = Outputs(
        data_directory=None if options.no_save else folder,
        must_save=options.out is not None,
        csv_stem=values.csv_stem(options.name, folder) if writes_csv else None,
        mibibytes=options.mibibytes,
    )
    request = StreamRequest(settings, target, outputs, values.command_line("gpubw"))
    return Job(request, partial(_render, options))


def _precision(options: StreamOptions) -> Precision:
    if options.precision is None:
        return Precision.SINGLE if options.use_float else Precision.DOUBLE
    precision = values.precision(options.precision)
    if options.use_float and precision is not Precision.SINGLE:
        raise BadInputError(f"--float contradicts -p {options.precision}")
    return precision


def _kernels(options: StreamOptions) -> tuple[Kernel, ...]:
    given = ["triad"] * options.triad_only + ["nstream"] * options.nstream_only
    if options.kernels is not None:
        given.append(options.kernels)
    if len(given) > 1:
        raise BadInputError("give one of --kernels, --triad-only and --nstream-only")
    return values.kernels(given[0] if given else "classic")


def _render(options: StreamOptions, run: Run) -> str:
    if options.json:
        return runfile.encode(run).decode()
    if options.csv:
        return stream_csv.run_csv(run, options.mibibytes)
    return as_text(terminal.stream_tables(run, options.mibibytes))
