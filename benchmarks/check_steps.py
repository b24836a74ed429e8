"""Time each step of a check on one GPU, and print as JSON what those of many GPUs add up to.

The steps, and how often each comes, are taken from the check's own plan.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby

from benchmarks.harness import TIME_LIMIT_SECONDS, Figures
from bootstrap import nccl
from gpubw.check.measure import plan, survey
from gpubw.check.measure.collectives import Collectives, groups_of
from gpubw.check.measure.devices import DeviceSteps
from gpubw.check.spec import USUAL_AREAS, CheckSettings
from gpubw.model.errors import GpubwError
from gpubw.model.inspection import Inspection
from gpubw.model.result import Member, Status
from gpubw.runner.group import SocketGroup
from gpubw.runner.stop import Stop
from gpubw.runner.supervisor import Supervisor
from gpubw.session import values
from gpubw.session.console import relay
from gpubw.workloads.collective.ranks import Ranks

NUMA_NODES = 2
WORKERS = "starting and ending workers"


class Projection:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.seconds: Figures = {}

    def add_steps(self, member: Member, steps: Sequence[plan.Step]) -> None:
        """Run each task once. A node's devices each have a worker, and those start side by side."""
        with self._counted(WORKERS):
            devices = DeviceSteps(self._supervisor, [member])
        for _, alike in groupby(steps, lambda step: step.task):
            step, *repeats = alike
            with self._counted(step.area.value, times=1 + len(repeats)):
                devices.begin(replace(step, members=(member,)))
                for data_by_rank in devices.iterate(TIME_LIMIT_SECONDS):
                    for rank, data in data_by_rank.items():
                        devices.collectors[rank].add(data)
                rows = devices.end()
            if failed := [row for row in rows if row.status is not Status.OK]:
                sys.exit(f"{step.area.value}: {' '.join(failed[0].notes)}")
        with self._counted(WORKERS):
            devices.close()

    def add_collectives(self, gpu: Member, inspection: Inspection, groups: int) -> None:
        """Let one rank stand for each group. Only the first finds the library cold."""
        case, _ = Collectives(self._supervisor, [gpu], inspection).planned([gpu.rank])
        with self._counted(WORKERS):
            ranks = Ranks(self._supervisor, SocketGroup(0), [gpu], [gpu.rank])
            case = replace(case, size_bytes=min(case.size_bytes, ranks.most_buffer_bytes()))
            ranks.open(case.size_bytes)
        for times in (1, groups - 1):
            with self._counted("collectives", times):
                ranks.connect()
                ranks.measure(case)
                ranks.disconnect()
        with self._counted(WORKERS):
            ranks.close()

    @contextmanager
    def _counted(self, name: str, times: int = 1) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + times * (time.perf_counter() - start)


def main() -> None:
    """Its last argument is the number of GPUs."""
    nccl.provide(is_needed=True)
    settings = CheckSettings(areas=USUAL_AREAS, devices=(0,))
    with Stop() as stop, closing(Supervisor(stop, values.hang_seconds(), relay)) as supervisor:
        projection = Projection(supervisor)
        try:
            _, inspection = survey.inspect(supervisor, settings)
            gpu, numa_node, *_ = survey.members(settings, inspection)
            gpus = [gpu] * int(sys.argv[-1])
            projection.add_steps(gpu, plan.gpu_steps(settings, gpus, for_memtest=gpus))
            projection.add_collectives(gpu, inspection, len(groups_of(gpus)))
            projection.add_steps(numa_node, plan.host_memory_steps([numa_node] * NUMA_NODES))
        except GpubwError as error:
            sys.exit(str(error))
    print(json.dumps(projection.seconds))
