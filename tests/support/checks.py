"""Fake nodes for `gpubw check`, and what its verdicts come to."""

from dataclasses import replace

from gpubw.check.rules.judge import Standards, judge
from gpubw.store import runfile

# The fake's memory has a peak of 2662 GB/s, its host link 63, and 18 NVLinks 450.
MEMORY, HOST_LINK, PEER = 2.45e12, 53e9, 380e9
SMALL = "run_bench.sh check -s 64KiB --no-report"
ON_GPUS = f"{SMALL} --only memory,host-links,peer-links"
# A launch of Triad, counted from a check's first, that comes after autotuning and so is a sample.
TIMED_TRIAD = 54


def healthy(gpus, **changes):
    """GPUs on an NVLink switch."""
    return {
        "name": "NVIDIA H100 80GB HBM3",
        "rates": [MEMORY] * gpus,
        "links": [[HOST_LINK] * 2] * gpus,
        "hops": [[18 * (row == column) for column in range(gpus)] for row in range(gpus)],
        "peer_rates": peer_rates(gpus),
        "noise": 0.01,
        **changes,
    }


def peer_rates(gpus, usual=PEER, odd=None):
    odd = odd or {}
    return [[odd.get((row, column), usual) for column in range(gpus)] for row in range(gpus)]


def findings(saved):
    """(part, grade, cause) of each finding in a run's JSON."""
    parts = saved["verdict"]["parts"]
    return {(p["name"], each["grade"], each["cause"]) for p in parts for each in p["findings"]}


def outcome(run, standards=None):
    """(part, grade, cause) of each finding when the run is judged, and the exit code."""
    verdict = judge(run, standards or Standards())
    found = {(part.name, each.grade.value, each.cause.value) for part, each in verdict.findings}
    return found, verdict.exit_code


def said(saved):
    parts = saved["verdict"]["parts"]
    values = (value for p in parts for each in p["findings"] for value in each.values())
    return " ".join(value for value in values if isinstance(value, str))


def rows_changed(run, change, **fields):
    """The run, with `change` applied to each row that has these fields or parameters."""

    def fits(row):
        return all(getattr(row, k, row.parameters.get(k)) == v for k, v in fields.items())

    assert any(map(fits, run.results))
    return replace(run, results=tuple(change(row) if fits(row) else row for row in run.results))


def slowed(run, share, **fields):
    def change(row):
        return replace(row, seconds=tuple(seconds / share for seconds in row.seconds))

    return rows_changed(run, change, **fields)


def samples_slowed(run, share, factor, **fields):
    """The run, with the last `share` of those rows' samples `factor` times as long."""

    def change(row):
        kept = len(row.seconds) - round(share * len(row.seconds))
        slow = (seconds * factor for seconds in row.seconds[kept:])
        return replace(row, seconds=(*row.seconds[:kept], *slow))

    return rows_changed(run, change, **fields)


def inspected(run, **changes):
    return replace(run, inspections=(replace(run.inspections[0], **changes),))


def devices_changed(run, **changes):
    members = (replace(each, device=replace(each.device, **changes)) for each in run.members)
    return replace(run, members=tuple(members))


def write(run, folder):
    folder.mkdir(parents=True)
    (folder / "run.json").write_bytes(runfile.encode(run))
    return folder
