"""Launch shapes: their names, and the candidates for autotuning."""

import re
from dataclasses import dataclass

from gpubw.model.choices import Precision
from gpubw.model.errors import BadInputError
from gpubw.model.stream import REFERENCE_SHAPE, Kernel

VECTOR_BYTES = 16
MAX_DOT_BLOCKS = 2**18
# With 64 threads each, this many blocks keep a thread's share of the largest memory short enough
# for a float sum of small integers to be exact.
MIN_DOT_BLOCKS = 256
# Every GPU gives a block 48 KiB unasked, and Dot's reduction takes 8 of them.
MAX_SHARED_KIB = 40
# Two such blocks fill three quarters of a compute unit, which no power of two does.
_BOUNDED_THREADS = 768

_NAME = re.compile(r"(64|128|256|512|768|1024)x([124])(-nt)?(?:-s(\d{1,3}))?(?:-b(\d{1,9}))?")


@dataclass(frozen=True)
class LaunchShape:
    threads: int
    vectors: int
    """16-byte vectors for each thread; 0 means a single element."""
    nontemporal: bool = False
    shared_kib: int = 0
    """Shared memory that a block claims and never uses, so that fewer blocks run at once."""
    dot_blocks: int = MAX_DOT_BLOCKS

    @property
    def is_bounded(self) -> bool:
        """Whether the kernel checks its index, so that its last tile need not be whole."""
        return self.threads == _BOUNDED_THREADS

    @property
    def variant(self) -> str:
        if self.vectors == 0:
            return REFERENCE_SHAPE
        suffix = "_bounded" if self.is_bounded else "_nt" if self.nontemporal else ""
        return f"x{self.vectors}{suffix}"

    def tile_elements(self, precision: Precision) -> int:
        return self.threads * (self.vectors * VECTOR_BYTES // precision.size_bytes or 1)


def parse(name: str) -> LaunchShape:
    if name == REFERENCE_SHAPE:
        return LaunchShape(threads=1024, vectors=0, dot_blocks=256)
    if match := _NAME.fullmatch(name):
        threads, vectors, nontemporal, shared_kib, blocks = match.groups()
        shape = LaunchShape(
            int(threads),
            int(vectors),
            bool(nontemporal),
            int(shared_kib or 0),
            int(blocks or MAX_DOT_BLOCKS),
        )
        blocks_fit = MIN_DOT_BLOCKS <= shape.dot_blocks <= MAX_DOT_BLOCKS
        is_compiled = not shape.is_bounded or (shape.vectors == 1 and not shape.nontemporal)
        if blocks_fit and is_compiled and shape.shared_kib <= MAX_SHARED_KIB:
            return shape
    raise BadInputError(
        f"{name!r} is not a GPU shape. Use auto, reference or THREADSxVECTORS[-nt][-sKIB]"
        f"[-bBLOCKS], such as 256x1-s32: 64, 128, 256, 512 or 1024 threads; 1, 2 or 4 vectors; "
        f"or 768x1, without -nt; up to {MAX_SHARED_KIB} KiB; "
        f"{MIN_DOT_BLOCKS} to {MAX_DOT_BLOCKS} blocks"
    )


def candidates(kernel: Kernel, compute_units: int) -> list[list[str]]:
    """Return the plain shapes and the non-temporal ones, which are the same for all vendors.

    They are two families because a non-temporal kernel that follows a plain one finds the cache
    full of lines that it may not evict, which on an H200 costs it a tenth of its rate.
    """
    if kernel is Kernel.DOT:
        resident = max(MIN_DOT_BLOCKS, 4 * compute_units)
        both = ["1024x1", "1024x2", "256x4", f"1024x2-b{resident}", f"256x4-b{4 * resident}"]
        plain = ["512x1", "512x2", "512x4", "1024x4", "1024x2-b16384", "1024x4-b16384"]
    else:
        both = ["256x1", "512x1", "1024x1", "256x2", "256x4", "256x1-s16"]
        # HBM is fastest with just enough requests in flight to cover its latency. Claiming shared
        # memory leaves room for fewer blocks and, on NVIDIA, for fewer pending loads in L1.
        plain = ["128x1", "128x1-s16", "128x1-s20", "256x1-s19", "256x1-s28", "256x1-s40"]
        plain += ["768x1", "768x1-s40"]
    return [[*both, *plain], [_nontemporal(name) for name in both]]


def _nontemporal(name: str) -> str:
    tile, dash, options = name.partition("-")
    return f"{tile}-nt{dash}{options}"
