"""What each kernel does with its grid. Each returns the bytes that it moved and what it wrote."""

from ctypes import c_float, c_uint32, c_uint64

import numpy as np

from . import memory, moves, stress
from .driver import CONFIG, copy_bytes


def tile_elements(launch):
    variant = launch.name.split("_")[1]
    lanes = 16 // np.dtype(launch.real).itemsize
    return launch.threads * (1 if variant == "reference" else int(variant[1]) * lanes)


def bounded_kernel(launch, a, b, c, n):
    lanes = tile_elements(launch) // launch.threads
    return map_kernel(launch, a, b, c, bound=n - n % lanes)


def map_kernel(launch, *addresses, bound=2**64):
    count = min(launch.blocks * tile_elements(launch), bound)
    assert count <= 2**31
    assert "reference" in launch.name or not any(address % 16 for address in addresses)
    a, b, c = (launch.view(address, count) for address in addresses)
    scalar = launch.scalar
    written, arrays, formula = {
        "copy": (c, 2, lambda: a),
        "mul": (b, 2, lambda: scalar * c),
        "add": (c, 3, lambda: a + b),
        "triad": (a, 3, lambda: b + scalar * c),
        "nstream": (a, 4, lambda: a + (b + scalar * c)),
    }[launch.name.split("_")[0]]
    written[:] = formula()
    return arrays * written.nbytes, written


def store_block_sums(launch, terms, tile, address):
    assert launch.threads & (launch.threads - 1) == 0
    owners = np.arange(len(terms)) // tile % launch.blocks
    sums = launch.view(address, launch.blocks, np.float64)
    sums[:] = np.bincount(owners, weights=terms, minlength=launch.blocks)
    return sums


def dot(launch, a, b, partials, n):
    products = launch.view(a, n) * launch.view(b, n)
    return 2 * products.nbytes, store_block_sums(launch, products, tile_elements(launch), partials)


def sum_partials(launch, partials, sums, n):
    terms = launch.view(partials, n, np.float64)
    written = store_block_sums(launch, terms, launch.threads, sums)
    terms[:] = 0
    return 0, written


def whole_periods(words, period):
    """The words as rows of one period each, and those that are left over."""
    whole = len(words) - len(words) % period
    return words[:whole].reshape(-1, period), words[whole:]


def fill_pattern(launch, words, n, pattern, period):
    table = launch.view(pattern, period, np.uint32)
    rows, rest = whole_periods(launch.view(words, n, np.uint32), period)
    rows[:], rest[:] = table, table[: len(rest)]
    return 0, None


def compare_pattern(launch, words, n, pattern, period, counters_at):
    table = launch.view(pattern, period, np.uint32)
    rows, rest = whole_periods(launch.view(words, n, np.uint32), period)
    wrong_in_rest = rows.size + np.flatnonzero(rest != table[: len(rest)])
    wrong = np.concatenate([np.flatnonzero(rows != table), wrong_in_rest])
    counters = launch.view(counters_at, 2, np.uint64)
    counters[0] += np.uint64(n - len(wrong))
    if len(wrong):
        counters[1] = min(int(counters[1]), int(wrong[0]))
    return 0, None


def wait_at_gate(launch, is_open, max_polls):
    assert max_polls > 0
    assert launch.view(is_open, 1, np.uint32)[0], "the host never opened the gate"
    return 0, None


def move_words(launch, target, source, words):
    assert target % 16 == source % 16 == 0
    written = launch.view(target, 4 * words, np.uint8)
    copy_bytes(launch.gpu, "move", written, launch.view(source, 4 * words, np.uint8))
    launch.stream.cross_link(written.nbytes, to_host=memory.place(launch.gpu, target) == 1)
    return 0, written


def exchange_words(launch, target, source, other_target, other_source, words):
    start = launch.stream.clock
    move_words(launch, target, source, words)
    one_end, launch.stream.clock = launch.stream.clock, start
    outcome = move_words(launch, other_target, other_source, words)
    launch.stream.clock = max(launch.stream.clock, one_end)
    return outcome


def arithmetic(launch, address, count, constant):
    x = launch.view(address, count, np.float32)
    x[:] = np.float32(constant) + (x if launch.name.startswith("add") else -x)
    return 2 * x.nbytes, x


def read_slices(launch, vectors, total, lines, slices, passes):
    assert launch.threads == 1024
    assert launch.blocks % slices == 0
    assert lines >= slices
    assert -(-lines // slices) * 8 * passes < 2**31
    repeats = launch.blocks // slices * passes
    written = launch.view(total, 1, np.uint32)
    once = int(launch.view(vectors, lines * 32, np.uint32).sum())
    written[0] = (int(written[0]) + repeats * once) % 2**32
    return repeats * lines * 128, written


def link_lines(launch, base, lines, line_bytes, multiplier, increment):
    links = launch.view(base, lines * line_bytes // 8, np.int64)[:: line_bytes // 8]
    links[:] = base + (multiplier * np.arange(lines) + increment) % lines * line_bytes
    return 0, None


def chase_links(launch, at, reached, steps):
    seconds = CONFIG.get("latency", [5e-7, 1e-6, 2e-6])[memory.place(launch.gpu, at)]
    launch.stream.clock += steps * seconds
    launch.view(at, 1, np.uint64)
    path = [at]
    while len(path) <= steps and (following := c_uint64.from_address(path[-1]).value) != at:
        path.append(following)
    written = launch.view(reached, 1, np.uint64)
    written[0] = path[steps % len(path)]
    return 0, written


def find(name):
    """The kernel's body and the C types of its parameters."""
    pattern = [c_uint64, c_uint64, c_uint64, c_uint32]
    if name in stress.KERNELS:
        return stress.KERNELS[name]
    if name.endswith("_bounded"):
        assert not name.startswith("dot_")
        return bounded_kernel, [c_uint64] * 4
    if name.startswith("dot_"):
        return dot, [c_uint64] * 4
    return {
        "sum_partials": (sum_partials, [c_uint64] * 3),
        "fill_pattern": (fill_pattern, pattern),
        "compare_pattern": (compare_pattern, [*pattern, c_uint64]),
        "move_words": (move_words, [c_uint64] * 3),
        "exchange_words": (exchange_words, [c_uint64] * 5),
        "add_to_constant": (arithmetic, [c_uint64, c_uint64, c_float]),
        "subtract_from_constant": (arithmetic, [c_uint64, c_uint64, c_float]),
        "read_slices": (read_slices, [c_uint64] * 3 + [c_uint32] * 2),
        "read_slices_past_l1": (read_slices, [c_uint64] * 3 + [c_uint32] * 2),
        "link_lines": (link_lines, [c_uint64] * 5),
        "chase_links": (chase_links, [c_uint64] * 3),
        "run_tasks": (moves.run_tasks, [c_uint64] * 2),
        "wait_at_gate": (wait_at_gate, [c_uint64, c_uint32]),
    }.get(name, (map_kernel, [c_uint64] * 3))
