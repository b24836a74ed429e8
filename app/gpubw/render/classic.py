"""The lines of the small tools that `--classic` stands in for. Scripts parse every character."""

from gpubw.model.copy import Direction
from gpubw.model.pipeline import COPIES_PER_ROUND, Technique
from gpubw.model.result import ALL_DEVICES, Run
from gpubw.model.statistics import summarise

_DIRECTIONS = {Direction.TO_HOST: "Device to Host", Direction.TO_DEVICE: "Host to Device"}
_CLOCKS = {"wall": "Chrono", "device": "Events"}
_PROGRAMS = {
    Technique.MEMCPY: "cudaMemcpy",
    Technique.ASYNC: "cudaMemcpyAsync",
    Technique.MANAGED: "cudaManagedMemory",
    Technique.PREFETCH: "cudaMemPrefetchAsync",
    Technique.SLICED: "sliced",
}


def copy_lines(run: Run) -> str:
    """Two lines for each GPU, from the mean time."""
    return "".join(
        f"Average bandwidth for {_DIRECTIONS[Direction(row.case)]} memory copy: "
        f"{row.counted_bytes / summary.mean_seconds / 1e6:g} Mbytes / s\n"
        for member, results in run.by_member()
        for row in results
        if row.device != ALL_DEVICES and (summary := summarise(row, member.device))
    )


def pipeline_lines(run: Run) -> str:
    """A block for each technique, named where there are several. A time is a quarter of a round."""
    named = len({row.case for row in run.results}) > 1
    blocks: dict[tuple[int, str], str] = {}
    for member, results in run.by_member():
        for row in results:
            summary = summarise(row, member.device)
            if summary is None or row.part or row.device == ALL_DEVICES:
                continue
            name = f"{_PROGRAMS[Technique(row.case)]}\n" * named
            heading = f"{name}Running with = {row.size_bytes} B ({row.size_bytes / 1e9:.2f} GB)\n\n"
            seconds = summary.mean_seconds / COPIES_PER_ROUND
            blocks[row.rank, row.case] = blocks.get((row.rank, row.case), heading) + (
                f"{_CLOCKS[row.timer.value]}: {seconds * 1e3:.6f} ms @ "
                f"{row.size_bytes / seconds / 1e9:.6f} GB/s\n"
            )
    return "\n".join(blocks.values())


def pingpong_lines(run: Run) -> str:
    """A line for each size, from the mean time. The column that says GB/s holds GiB/s."""
    return "".join(
        f"Transfer size (B): {row.size_bytes:10d}, "
        f"Transfer Time (s): {summary.mean_seconds:15.9f}, "
        f"Bandwidth (GB/s): {row.size_bytes / 2**30 / summary.mean_seconds:15.9f}\n"
        for row in run.results
        if (summary := summarise(row, run.members[0].device))
    )
