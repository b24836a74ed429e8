"""Faults that only a process shows: each is put into the fake's driver, for the command to find."""

from dataclasses import dataclass, field

import pytest

from tests.support.checks import (
    HOST_LINK,
    MEMORY,
    PEER,
    SMALL,
    TIMED_TRIAD,
    findings,
    healthy,
    peer_rates,
    said,
)

GOOD = [HOST_LINK] * 2
AMD = {"hip": "gfx942:sramecc+:xnack-", "name": "AMD Instinct MI300X", "hops": [[1] * 3] * 3}


@dataclass
class Fault:
    node: dict
    only: str
    code: int
    findings: set
    words: list
    flags: str = ""
    env: dict = field(default_factory=dict)


def on_gpu1(**telemetry):
    return {"nvml": {"1": telemetry}}


def injected(kind, kernel, launch):
    return {"fault": {"gpu": 1, "kernel": kernel, "launch": launch, "kind": kind}}


FAULTS = {
    "another fault on each GPU": Fault(
        healthy(4, rates=[MEMORY, 0.8 * MEMORY, MEMORY, MEMORY],
                links=[GOOD, GOOD, [HOST_LINK / 2] * 2, GOOD],
                peer_rates=peer_rates(4, odd={(0, n): PEER / 2 for n in (1, 2, 3)}),
                nvml={"1": {"throttles": ["power_brake"], "clock": 495}, "2": {"width": 8},
                      "3": {"remap_failed": True, "corrected_ecc": {"reads": [5, 12]}}}),
        "memory,host-links,peer-links", 1,
        {("gpu0", "fail", "unknown"), ("gpu1", "fail", "power-brake"),
         ("host<->gpu2", "fail", "link-trained-down"), ("gpu3", "fail", "memory-errors")},
        ["sends slowly", "495 of 1980 MHz", "32 GT/s x8", "replace the GPU", "rose by 7"],
    ),
    "a lost GPU": Fault(
        healthy(2, **on_gpu1(lost=True)),
        "memory,host-links,peer-links", 4, {("gpu1", "fail", "gpu-lost")}, ["Xid 79"],
    ),
    "one flipped bit in memory": Fault(
        healthy(2, **injected("flip", "triad", TIMED_TRIAD)),
        "memory", 3, {("gpu1", "fail", "wrong-data")}, ["byte offset 65528"],
    ),
    "one flipped bit on the host link": Fault(
        healthy(2,
                fault={"gpu": 1, "kernel": "download", "launch": 64, "kind": "flip",
                "bytes": 65536}),
        "host-links", 3, {("host<->gpu1", "fail", "wrong-data")}, ["wrong 4-byte words: 1"],
    ),
    "one flipped bit on a peer link": Fault(
        healthy(2, fault={"gpu": 0, "kernel": "upload", "launch": 6, "kind": "flip",
                          "bytes": 65536}),
        "peer-links", 3, {("gpu0->gpu1", "fail", "wrong-data")}, ["words: 1"],
    ),
    "a driver that hangs in the search for GPUs": Fault(
        healthy(2, nvml={"all": {"hangs": "nvmlDeviceGetNvLinkState"}}),
        "memory", 4, {("node", "fail", "hang")}, ["dmesg"], env={"GPUBW_HANG_SECONDS": "2"},
    ),
    "a missing GPU that was named": Fault(
        healthy(1), "memory", 4, {("node", "fail", "missing-gpu")}, ["shows 1 GPU"],
        "--expect-gpus 2 -d 0,1",
    ),
    "nothing to measure": Fault(
        healthy(1), "peer-links", 1, {("node", "unknown", "nothing-to-compare")}, [], "--strict",
    ),
    "a hang": Fault(
        healthy(2, **injected("hang", "triad", TIMED_TRIAD)),
        "memory,host-links,peer-links", 4, {("gpu1", "fail", "hang")}, ["no answer for 3 s"],
        env={"GPUBW_HANG_SECONDS": "2"},
    ),
    "a crash": Fault(
        healthy(2, **injected("exit", "copy", 1)),
        "memory", 4, {("gpu1", "fail", "crash")}, ["with exit code 9"],
    ),
    "an uncorrectable ECC error": Fault(
        healthy(2, **injected("error", "triad", TIMED_TRIAD),
                **on_gpu1(uncorrected_ecc={"reads": [0, 1]})),
        "memory", 4, {("gpu1", "fail", "crash"), ("gpu1", "fail", "memory-errors")},
        ["cudaErrorECCUncorrectable", "rose by 1"],
    ),
    "a replaying link": Fault(
        healthy(2, **on_gpu1(replays={"reads": [10, 5010]})),
        "host-links", 1, {("host<->gpu1", "warn", "link-errors")}, ["5000 packets"], "--strict",
    ),
    "a broken driver": Fault(
        healthy(1, broken=803), "all", 4, {("node", "fail", "no-usable-gpu")}, ["DriverMismatch"],
    ),
    "a busy GPU": Fault(
        healthy(2, **on_gpu1(processes=[{"pid": 4242, "name": "train"}], utilization=97)),
        "memory,host-links", 4, {("gpu1", "unknown", "busy")}, ["process 4242", "97%"],
    ),
    "an exclusive GPU with another holder": Fault(
        healthy(2, held=[1]), "memory", 4, {("gpu1", "unknown", "busy")}, ["another program"],
    ),
    "a busy GPU is slow, not faulty": Fault(
        healthy(2, rates=[MEMORY, MEMORY / 3], **on_gpu1(utilization=97)),
        "memory", 4, {("gpu1", "unknown", "busy")}, ["gave 8"], "--even-if-busy",
    ),
    "a staged peer path": Fault(
        healthy(3, unpeered=[[0, 2], [2, 0]],
                peer_rates=peer_rates(3, odd={(0, 2): 2e10, (2, 0): 2e10})),
        "peer-links", 1,
        {("gpu0->gpu2", "fail", "staged-peer-path")}, ["staged through the host", "2 peer links"],
    ),
    "a GPU that slows down in a soak": Fault(
        healthy(2, slows={"gpu": 1, "after": 40, "factor": 1.5}),
        "soak", 1, {("gpu1", "fail", "unknown")}, ["in the soak"], "--soak 2s",
    ),
    "buffers that fit in the cache": Fault(
        healthy(1, l2=2**20), "memory", 0, {("gpu0", "unknown", "too-small")}, ["leave out --size"],
    ),
    "a partitioned GPU": Fault(
        healthy(1, rates=[MEMORY / 7], nvml={"0": {"mig": 7}}),
        "memory", 0, {("gpu0", "unknown", "partitioned")}, ["MIG"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_gives_its_verdict_cause_and_exit_code(shell, fault):
    shell.fake_gpus(**fault.node)
    line = f"{SMALL} --only {fault.only} {fault.flags}"
    saved = shell.json(line, code=fault.code, env=fault.env)
    assert findings(saved) == fault.findings
    assert [word for word in fault.words if word not in said(saved)] == []
    grades = {grade for _, grade, _ in fault.findings}
    assert (saved["verdict"]["grade"], saved["verdict"]["exit_code"]) == (*grades, fault.code)
    assert shell.saved_runs()[0]["verdict"] == saved["verdict"]
    # A GPU with no finding was measured to the end, whatever befell the other.
    gpus = {p["name"]: p["grade"] for p in saved["verdict"]["parts"] if p["kind"] == "gpu"}
    if "memory" in fault.only and saved["results"]:
        innocent = {f"gpu{n}" for n in range(len(fault.node["rates"]))}
        innocent -= {part for part, _, _ in fault.findings}
        assert {name for name, grade in gpus.items() if grade == "pass"} == innocent


@pytest.mark.parametrize(
    "node",
    [
        healthy(1),
        healthy(3, nvml={"all": {"throttles": ["power_cap"], "clock": 1700, "replays": 3}}),
        healthy(1, nvml={"0": {"processes": [{"pid": 9, "name": "/bin/nvidia-cuda-mps-server"}]}}),
        healthy(2, nvml=False, seed=1),
        healthy(3, peer_rates=peer_rates(3, 48e9), **AMD | {"hip": "gfx90a", "name": "MI210"}),
    ],
    ids=["one", "at the power cap", "MPS", "no telemetry", "AMD"],
)
def test_a_healthy_node_with_noise_has_no_finding(shell, node):
    shell.fake_gpus(**node)
    saved = shell.json(f"{SMALL} --only memory,host-links,peer-links --strict")
    assert findings(saved) == set()
    assert {row["status"] for row in saved["results"]} == {"ok"}
    assert {part["grade"] for part in saved["verdict"]["parts"]} == {"pass"}
