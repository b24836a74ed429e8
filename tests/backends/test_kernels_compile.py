"""Every kernel variant builds for both vendors, and the tuned ones move 16 bytes at a time."""

import ctypes
import re
import site
import subprocess
import sys
from pathlib import Path

import pytest

from gpubw.backends.gpu import move_shapes, shapes
from gpubw.backends.gpu.multiplier import soak_source
from gpubw.backends.gpu.sources import (
    hierarchy_source,
    moves_source,
    stream_source,
    support_source,
    transfer_source,
)
from gpubw.model.choices import Precision
from gpubw.model.stream import Kernel
from gpubw.model.transfer import Method
from tests.support import hip_runtime
from tests.support.shell import ROOT, need

pytestmark = pytest.mark.slow

ARCHITECTURES = ["sm_80", "sm_90", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"]
VARIANTS = ["x1", "x2", "x4", "x1_nt", "x2_nt", "x4_nt", "x1_bounded"]


def assembly_by_kernel(source, architecture, folder):
    output = folder / "kernels"
    command = compiler_command(architecture, output)
    subprocess.run(command, input=source.encode(), check=True)
    if architecture.startswith("sm_"):
        parts = re.split(r"\.entry (\w+)", output.read_text())
    else:
        objdump = hip_runtime.tools() / "bin/llvm-objdump"
        parts = re.split(r"<(\w+)>:", subprocess.check_output([objdump, "-d", output], text=True))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def nvrtc():
    found = (f for s in site.getsitepackages() for f in Path(s).glob("nvidia/*/lib/libnvrtc.so*"))
    return need(next(found, None), "NVRTC")


def compiler_command(architecture, output):
    """With CuPy's options. Version 13 compiles as C++11, and 14, for the newest cards, as C++17."""
    is_new = architecture in ("sm_90", "gfx942", "gfx950", "gfx1100")
    standard = "-std=c++17" if is_new else "-std=c++11"
    script = [sys.executable, ROOT / "tests/support/compile_kernels.py"]
    if architecture.startswith("sm_"):
        return [*script, nvrtc(), architecture, output, "-ftz=true", standard]
    options = ["-fcuda-flush-denormals-to-zero", standard]
    if architecture == "gfx950":
        return [*clang_as_hiprtc(architecture, output), *options]
    return [*script, hip_runtime.tools() / "lib/libhiprtc.so", architecture, output, *options]


def clang_as_hiprtc(architecture, output):
    """For a card that hiprtc 6.3 does not know: its header and options, in a later clang."""
    rocm, header = hip_runtime.tools(), output.with_suffix(".h")
    builtins = ctypes.CDLL(rocm / "lib/libhiprtc-builtins.so")
    size = ctypes.c_uint.in_dll(builtins, "__hipRTC_header_size").value
    header.write_bytes((ctypes.c_char * size).in_dll(builtins, "__hipRTC_header").raw)
    command = [rocm / "bin/clang-21", "-x", "hip", "-O3", "--cuda-device-only", "-nogpuinc"]
    command += [f"--offload-arch={architecture}", "-D__HIPCC_RTC__", "-include", header]
    command += [f"--rocm-device-lib-path={rocm}/lib/amdgcn/bitcode", "--no-gpu-bundle-output"]
    return [*command, "-c", "-o", output, "-"]


def wide_accesses(assembly, verb):
    ptx = rf"{'ld' if verb == 'load' else 'st'}\.global\S*\.v(?:4\.[fub]32|2\.[fub]64)"
    return re.findall(rf"(?:{ptx}|global_{verb}_(?:dwordx4|b128)).*", assembly)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_stream_kernels(architecture, precision, tmp_path):
    built = assembly_by_kernel(stream_source(precision), architecture, tmp_path)
    assert "sum_partials" in built
    for kernel in Kernel:
        assert not wide_accesses(built[f"{kernel.value}_reference"], "load")
        for variant in VARIANTS:
            name = f"{kernel.value}_{variant}"
            if name == "dot_x1_bounded":
                continue
            loads, stores = (wide_accesses(built[name], verb) for verb in ("load", "store"))
            assert len(loads) >= len(kernel.reads) * int(variant[1]), name
            assert len(stores) == len(kernel.writes) * int(variant[1]), name
            hinted = {bool(re.search(r"\.cs\.| slc| nt", line)) for line in loads + stores}
            assert hinted == {variant.endswith("_nt")}, name
            assert not re.search(r"\.local|scratch_|buffer_store", built[name]), f"{name} spills"


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gfx1100"])
def test_support_kernels(architecture, tmp_path):
    built = assembly_by_kernel(support_source(), architecture, tmp_path)
    assert {"fill_pattern", "compare_pattern", "wait_at_gate"} <= built.keys()


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gfx1100"])
def test_transfer_and_hierarchy_kernels(architecture, tmp_path):
    built = assembly_by_kernel(transfer_source(), architecture, tmp_path)
    built |= assembly_by_kernel(hierarchy_source(), architecture, tmp_path)
    assert {"add_to_constant", "subtract_from_constant", "link_lines", "chase_links"} <= set(built)
    for name in ("move_words", "exchange_words", "read_slices", "read_slices_past_l1"):
        assert len(wide_accesses(built[name], "load")) >= 4, name
        assert len(wide_accesses(built[name], "store")) >= 4 * name.endswith("words"), name
        assert not re.search(r"\.local|scratch_|buffer_store", built[name]), f"{name} spills"


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gfx1100"])
def test_the_kernel_of_simultaneous_transfers(architecture, tmp_path):
    tried = {shape[:2] for shape in move_shapes.candidates(Method())}
    for threads, unroll in sorted(tried | {(64, 1)}):
        built = moves_assembly(Method(threads=threads, unroll=unroll), architecture, tmp_path)
        assert len(wide_accesses(built, "load")) >= unroll
        assert len(wide_accesses(built, "store")) >= unroll


def moves_assembly(method, architecture, folder):
    lanes = 64 if architecture.startswith("gfx9") else 32
    constants = move_shapes.constants(move_shapes.candidates(method)[0], method, lanes)
    built = assembly_by_kernel(moves_source(**constants), architecture, folder)["run_tasks"]
    assert not re.search(r"\.local|scratch_|buffer_store", built), "it spills"
    return built


@pytest.mark.parametrize("architecture", ["sm_90", "gfx942"])
def test_the_later_variables_of_transfers_reach_the_instructions(architecture, tmp_path):
    for nontemporal, unroll in ((1, 4), (2, 4), (3, 32)):
        method = Method(unroll=unroll, nontemporal=nontemporal)
        built = moves_assembly(method, architecture, tmp_path)
        for bit, verb in ((1, "load"), (2, "store")):
            hinted = [line for line in wide_accesses(built, verb) if re.search(r"\.cs\.| nt", line)]
            assert len(hinted) >= unroll if nontemporal & bit else not hinted
    for words in (1, 2):
        method = Method(vector_words=words, nontemporal=3, wave_executors=True, repeats=3)
        built = moves_assembly(method, architecture, tmp_path)
        widths = re.findall(r"ld\.global\.cs\.(?:v(\d))?|global_load_dword(?:x(\d))? .* nt", built)
        assert max(int(ptx or amd or 1) for ptx, amd in widths) == words


@pytest.mark.parametrize(
    ("architecture", "instruction"),
    [
        *((name, "wmma.mma") for name in ("sm_70", "sm_90", "sm_120")),
        *((name, "v_mfma") for name in ("gfx908", "gfx90a", "gfx942", "gfx950")),
        ("gfx906", "v_fma"),
    ],
)
def test_the_memory_test_and_the_matrix_products(architecture, instruction, tmp_path):
    if architecture == "sm_70" and nvrtc().name != "libnvrtc.so.12":
        architecture = "sm_75"  # The oldest that CUDA 13 knows.
    built = assembly_by_kernel(soak_source(), architecture, tmp_path)
    for name in ("sweep_memory", "soak_gpu"):
        assert len(wide_accesses(built[name], "load")) >= 4, name
    for name in ("multiply_tiles", "soak_gpu"):
        assert built[name].count(instruction) >= 128, name
        assert not re.search(r"\.local|scratch_|buffer_store", built[name]), f"{name} spills"


def test_autotuning_uses_only_variants_that_are_compiled_here():
    names = (
        name for kernel in Kernel for family in shapes.candidates(kernel, 304) for name in family
    )
    assert {shapes.parse(name).variant for name in names} == set(VARIANTS)
