"""What each kernel does with its grid. Each returns the bytes that it moved and what it wrote."""

from ctypes import c_uint32, c_uint64

import numpy as np


def tile_elements(launch):
    variant = launch.name.split("_")[1]
    lanes = 16 // np.dtype(launch.real).itemsize
    return launch.threads * (1 if variant == "reference" else int(variant[1]) * lanes)


def map_kernel(launch, *addresses):
    count = launch.blocks * tile_elements(launch)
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


def fill_pattern(launch, words, n, pattern, period):
    launch.view(words, n, np.uint32)[:] = np.resize(launch.view(pattern, period, np.uint32), n)
    return 0, None


def compare_pattern(launch, words, n, pattern, period, tally):
    same = launch.view(words, n, np.uint32) == np.resize(launch.view(pattern, period, np.uint32), n)
    counters = launch.view(tally, 2, np.uint64)
    counters[0] += np.uint64(same.sum())
    if not same.all():
        counters[1] = min(int(counters[1]), int(same.argmin()))
    return 0, None


def wait_at_gate(launch, is_open, max_polls):
    assert max_polls > 0
    assert launch.view(is_open, 1, np.uint32)[0], "the host never opened the gate"
    return 0, None


def find(name):
    """The kernel's body and the C types of its parameters."""
    pattern = [c_uint64, c_uint64, c_uint64, c_uint32]
    if name.startswith("dot_"):
        return dot, [c_uint64] * 4
    return {
        "sum_partials": (sum_partials, [c_uint64] * 3),
        "fill_pattern": (fill_pattern, pattern),
        "compare_pattern": (compare_pattern, [*pattern, c_uint64]),
        "wait_at_gate": (wait_at_gate, [c_uint64, c_uint32]),
    }.get(name, (map_kernel, [c_uint64] * 3))
