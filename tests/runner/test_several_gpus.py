import csv

import pytest

RATES = [1e12, 2e12, 5e11]
ALL = "run_bench.sh -s 8192 -n 30 --shape reference -d all"


def test_each_gpu_gets_its_own_rate_and_file(shell):
    shell.fake_gpus(rates=RATES)
    rows = list(csv.DictReader(shell.run(f"{ALL} --triad-only --csv -w").stdout.splitlines()))
    assert [(row["device"], float(row["max_mbytes_per_sec"])) for row in rows] == [
        ("gpu0", 1e6),
        ("gpu1", 2e6),
        ("gpu2", 5e5),
    ]
    assert shell.names("results/*.csv") == [f"results_gcd{i}.csv" for i in range(3)]
    assert ",500000," in (shell.folder / "results/results_gcd2.csv").read_text()


def test_a_list_of_gpus_names_files_by_device(shell):
    shell.fake_gpus(rates=RATES)
    shell.run(f"{ALL} -d 2,1 -w")
    assert shell.names("results/*.csv") == ["results_gcd1.csv", "results_gcd2.csv"]


@pytest.mark.parametrize(
    ("gpu", "kind", "status", "code", "cause"),
    [
        (1, "flip", "wrong", 3, "Validation failed"),
        (0, "error", "error", 4, "uncorrectable ECC"),
        (2, "exit", "error", 4, "ended unexpectedly"),
        (1, "hang", "error", 4, "hung"),
    ],
)
def test_one_faulty_gpu_is_named_and_the_others_finish(shell, gpu, kind, status, code, cause):
    shell.fake_gpus(rates=RATES, fault={"gpu": gpu, "kernel": "triad", "launch": 3, "kind": kind})
    done = shell.run(ALL, code=code, env={"GPUBW_HANG_SECONDS": "3"})
    [message] = [line for line in done.stderr.splitlines() if cause in line]
    assert f"[gpu{gpu}," in message
    for row in shell.saved_runs()[0]["results"]:
        wanted = (status, 0) if row["device"] == f"gpu{gpu}" else ("ok", 29)
        assert (row["status"], len(row["seconds"])) == wanted


def test_bad_input_is_reported_once(shell):
    shell.fake_gpus(rates=RATES)
    assert len(shell.run(f"{ALL} -s 2**40", code=2).stderr.splitlines()) == 1
