"""Tables for people."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from gpubw.model.machine import DeviceInfo
from gpubw.model.result import Member, Result, Run, Status
from gpubw.model.statistics import summarise
from gpubw.model.units import format_bytes
from gpubw.render.text import printable


def stream_tables(run: Run, mibibytes: bool) -> Iterator[RenderableType]:
    unit = ("MiB/s", 2**20) if mibibytes else ("GB/s", 10**9)
    for member, results in run.by_member():
        rank = f", rank {member.rank}" if run.launcher else ""
        title = f"{member.device.label} on {member.host}{rank}: {_describe(member.device)}"
        yield Text(printable(title), "bold")
        yield Text(_method(results))
        yield _table(member, results, *unit)
        yield Text()
    yield Text("Rates count bytes read and written. Spread is (p90 - p10) / median.", "dim")


def device_list(devices: Sequence[DeviceInfo]) -> str:
    return "".join(
        f"{device.index}: {printable(_describe(device))}, {format_bytes(device.memory_bytes)}\n"
        for device in devices
    )


def _describe(device: DeviceInfo) -> str:
    if not device.is_gpu:
        return f"{device.name} (CPU, {len(device.cpus)} thread{'s' * (len(device.cpus) > 1)})"
    peak = device.peak_bytes_per_second
    return f"{device.name} ({device.bus_id}{f', peak {peak / 1e9:.0f} GB/s' if peak else ''})"


def _method(results: Sequence[Result]) -> str:
    first = results[0]
    samples = max(len(result.seconds) for result in results)
    checked = ", validated" if all(result.status is Status.OK for result in results) else ""
    return (
        f"3 x {first.parameters['elements']} {first.parameters['precision']}s "
        f"({format_bytes(first.size_bytes)} each), {samples} sample{'s' * (samples != 1)}, "
        f"{first.timer.value} timer{checked}"
    )


def _table(member: Member, results: Sequence[Result], unit: str, unit_bytes: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Kernel", no_wrap=True)
    for heading in (f"Best {unit}", f"Median {unit}", "Spread", "Of peak"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Shape")
    table.add_column("Note")
    for result in results:
        summary = summarise(result, member.device)
        if summary is None:
            cells, note = ["-"] * 4, Text(result.status.value, "bold red")
        else:
            cells = [
                _rate(summary.best_bytes_per_second / unit_bytes),
                _rate(summary.median_bytes_per_second / unit_bytes),
                _percent(summary.spread),
                _percent(summary.share_of_peak),
            ]
            flags = ["cache"] * result.cache_affected + ["noisy"] * summary.noisy
            note = Text(", ".join(flags), "yellow")
        table.add_row(result.case.capitalize(), *cells, result.shape, note)
    return table


def _rate(value: float) -> str:
    return f"{value:.1f}" if value >= 10 else f"{value:.3g}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
