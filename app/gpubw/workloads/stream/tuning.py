"""Autotune STREAM's shapes on the real arrays, and check the data that this writes."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import cycle

from gpubw.backends.protocols import Device
from gpubw.model.choices import Timer
from gpubw.model.stream import ARRAY_NAMES, Kernel
from gpubw.timing.autotune import Autotuner
from gpubw.workloads.stream import expected
from gpubw.workloads.stream.arrays import CheckedArrays, role_orders
from gpubw.workloads.stream.plan import StreamPlan

Shapes = dict[Kernel, str]

_FINAL_ROUNDS = 4
_FAMILY_ITERATIONS = 3
_MOMENT = "During autotuning"
# The array that a kernel writes swaps roles with one that it reads. Each launch then reads the
# last one's result, so a single comparison at the end finds a fault in any of them.
_SWAPPED_ROLES = {Kernel.COPY: "cba", Kernel.MUL: "acb", Kernel.ADD: "cba", Kernel.TRIAD: "bac"}


def choose_shapes(
    device: Device, plan: StreamPlan, arrays: CheckedArrays, check_stop: Callable[[], None]
) -> Shapes:
    """Return a shape for each kernel: the plan's if it has one, or else the fastest."""
    shapes = {kernel: plan.shapes.get(kernel, "") for kernel in plan.kernels}
    open_kernels = [kernel for kernel in plan.kernels if kernel not in plan.shapes]
    if not open_kernels:
        return shapes
    arrays.fill(expected.random_tables(plan.precision, seed=0))
    trials, leaders = [], []
    for family in zip(*map(device.shapes, open_kernels), strict=True):
        candidates = zip(open_kernels, family, strict=True)
        trials.append([ShapeTrial(arrays, *each, check_stop) for each in candidates])
        leaders.append(shapes | {trial.kernel: trial.run_round() for trial in trials[-1]})
    # Only the faster family goes on to the final.
    finalists = trials[fastest_family(arrays, leaders, check_stop)]
    return shapes | {trial.kernel: trial.run_round() for trial in finalists}


class ShapeTrial:
    """Times one kernel: first in each of its shapes, and then, in a final, in the best few."""

    def __init__(
        self,
        arrays: CheckedArrays,
        kernel: Kernel,
        shapes: Sequence[str],
        check_stop: Callable[[], None],
    ) -> None:
        self.kernel, self._arrays, self._check_stop = kernel, arrays, check_stop
        self._tuner = Autotuner(shapes, final_rounds=_FINAL_ROUNDS)
        self._batches = self._tuner.batches()
        self._bind = cache(partial(arrays.bind, kernel))

    def run_round(self) -> str:
        """Run the next round, and return the fastest shape so far."""
        if batch := next(self._batches, None):
            self._time(batch)
        return self._tuner.best()

    def _time(self, batch: Sequence[str]) -> None:
        arrays, kernel = self._arrays, self.kernel
        roles = cycle([ARRAY_NAMES, _SWAPPED_ROLES.get(kernel, ARRAY_NAMES)])
        self._check_stop()
        # The extra first launch takes the cost of idle clocks and of a cache full of other data.
        launches = [self._bind(shape, next(roles)) for shape in [batch[0], *batch]]
        self._check_stop()
        if kernel is Kernel.DOT:
            times = [arrays.run([launch], Timer.DEVICE)[0] for launch in launches]
        else:
            times = arrays.run(launches, Timer.DEVICE)
        for shape, seconds in zip(batch, times[1:], strict=True):
            self._tuner.record(shape, seconds)
        if kernel.writes:
            arrays.compare(launches[-1].roles[ARRAY_NAMES.index(kernel.writes)], _MOMENT)


def fastest_family(
    arrays: CheckedArrays, families: Sequence[Shapes], check_stop: Callable[[], None]
) -> int:
    """Return which family's whole iteration is fastest when repeated, as it is in the run."""
    if len(families) == 1:
        return 0
    tuner = Autotuner(range(len(families)))
    roles = cycle(role_orders(list(families[0])))
    bind = cache(arrays.bind)
    for number in tuner.runs():
        times = []
        for _ in range(_FAMILY_ITERATIONS):
            check_stop()
            order = next(roles)
            launches = [bind(kernel, shape, order) for kernel, shape in families[number].items()]
            times.append(sum(arrays.run(launches, Timer.DEVICE)))
        tuner.record(number, min(times[1:]))  # The first follows another family's kernels.
    arrays.compare(ARRAY_NAMES, _MOMENT)
    return tuner.best()
