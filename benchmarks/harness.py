"""Run contenders in turn, read their rates, and hold ratios against targets."""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

Figures = dict[str, float]


@dataclass(frozen=True)
class Process:
    stdout: str
    seconds: float
    peak_bytes: int


def run(command: Sequence[object], variables: Mapping[str, str] | None = None) -> Process:
    # A Path forgets the ./ of a program in the working directory.
    words = [str(w.absolute() if isinstance(w, Path) and w.exists() else w) for w in command]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                words, stdout=stdout, stderr=stderr, env={**os.environ, **(variables or {})}
            )
        except OSError as error:
            sys.exit(f"cannot run {words[0]}: {error.strerror}")
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            sys.exit(f"{' '.join(words)} exited with {child.returncode}:\n{stderr.read()}")
        return Process(stdout.read(), seconds, usage.ru_maxrss * 1024)


def gpubw(*options: object, command: str = "stream") -> dict[str, Any]:
    words = [ROOT / "run_bench.sh", command, "--no-save", "--json", *options]
    saved: dict[str, Any] = json.loads(run(words).stdout)
    return saved


def rates(saved: dict[str, Any], statistic: Callable[[list[float]], float] = min) -> Figures:
    """GB/s for each kernel of a gpubw run, from that statistic of its times."""
    return {
        row["case"]: row["counted_bytes"] / statistic(row["seconds"]) / 1e9
        for row in saved["results"]
    }


def babelstream(
    binary: Path, *options: object, variables: Mapping[str, str] | None = None
) -> Figures:
    """Best GB/s for each kernel. Every version has MB/s in the fifth column."""
    rows = csv.reader(run([binary, "--csv", *options], variables).stdout.splitlines())
    return {row[0].lower(): float(row[4]) / 1e3 for row in rows if row[7:] and row[1].isdigit()}


def alternate(rounds: int, contenders: Mapping[str, Callable[[], Figures]]) -> dict[str, Figures]:
    """The median of each contender's figures. The order is reversed every other round."""
    history: dict[str, list[Figures]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            history[name].append(contenders[name]())
    return {
        name: {key: statistics.median(figures[key] for figures in runs) for key in runs[0]}
        for name, runs in history.items()
    }


class Scoreboard:
    def __init__(self) -> None:
        self.missed = 0

    def section(self, title: str, peer: str) -> None:
        print(f"\n{title:<34}{'gpubw':>10}{peer:>12}{'ratio':>8}  target", flush=True)

    def row(
        self, name: str, ours: float, theirs: float, *, least: float = 0, most: float | None = None
    ) -> None:
        ratio = ours / theirs
        met = least <= ratio and (most is None or ratio <= most)
        self.missed += not met
        bounds = [f">= {least:g}"] * bool(least) + [f"<= {most}"] * (most is not None)
        verdict = f"{', '.join(bounds)}{'' if met else '  MISSED'}"
        print(f"  {name:<32}{ours:>10.5g}{theirs:>12.5g}{ratio:>8.3f}  {verdict}", flush=True)
