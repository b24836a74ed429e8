"""STREAM's autotuning on arrays whose times are scripted, and the roles that the arrays play."""

from collections import Counter
from types import SimpleNamespace

import pytest

from gpubw.model.choices import Precision
from gpubw.model.stream import Kernel
from gpubw.workloads.stream.arrays import BoundKernel, role_orders
from gpubw.workloads.stream.tuning import ShapeTrial, choose_shapes, fastest_family


class ScriptedArrays:
    """`cost(shape, previous shape)` gives each time."""

    def __init__(self, cost):
        self.cost, self.previous = cost, None

    def bind(self, kernel, shape, roles):
        return BoundKernel(kernel, roles, shape)

    def run(self, kernels, timer):
        times = []
        for _, _, shape in kernels:
            times.append(self.cost(shape, self.previous))
            self.previous = shape
        return times

    def fill(self, tables):
        pass

    def compare(self, names, moment):
        pass


@pytest.mark.parametrize(
    ("kernels", "orders"),
    [
        ("copy mul add triad dot", ["abc"]),
        ("copy mul add triad dot nstream", ["abc"]),
        ("nstream", ["abc"]),
        ("dot", ["abc"]),
        ("triad", ["abc", "bca", "cab"]),
        ("copy dot", ["abc", "bca", "cab"]),
        ("copy mul", ["abc", "bca", "cab"]),
    ],
)
def test_roles_rotate_only_where_the_kernels_would_not_feed_each_other(kernels, orders):
    assert role_orders([Kernel(name) for name in kernels.split()]) == orders


def test_the_first_candidate_does_not_pay_for_a_cold_device():
    usual = {"a": 1, "b": 2, "c": 3, "d": 4}
    arrays = ScriptedArrays(lambda shape, previous: usual[shape] if previous else 100)
    trial = ShapeTrial(arrays, Kernel.COPY, "abcd", lambda: None)
    assert [trial.run_round(), trial.run_round()] == ["a", "a"]


def test_a_family_is_judged_after_itself_and_not_after_another_family():
    def cost(shape, previous):
        return 12 if (previous, shape) == ("p", "n") else {"p": 3, "n": 2}[shape]

    families = [dict.fromkeys((Kernel.COPY, Kernel.MUL), shape) for shape in "pn"]
    assert fastest_family(ScriptedArrays(cost), families, lambda: None) == 1


@pytest.mark.parametrize("families", [["abcd", "wxyz"], ["wxyz", "abcd"]])
def test_the_faster_family_alone_has_a_final_and_it_undoes_a_lucky_time(families):
    usual, launches = dict(zip("abcdwxyz", range(2, 10), strict=True)), Counter()

    def cost(shape, previous):
        launches[shape] += 1
        return 1 if (shape, launches[shape]) == ("b", 1) else usual[shape]

    device = SimpleNamespace(shapes=lambda kernel: families)
    plan = SimpleNamespace(kernels=[Kernel.COPY], shapes={}, precision=Precision.DOUBLE)
    assert choose_shapes(device, plan, ScriptedArrays(cost), lambda: None) == {Kernel.COPY: "a"}
    assert [launches[shape] for shape in "cxy"] == [5, 1, 1]
