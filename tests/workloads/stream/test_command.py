import csv
import os
import pty
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from gpubw import __version__
from gpubw.store import runfile
from tests.support.shell import ROOT, finish

SMALL = "run_bench.sh -s 8192 -n 3"


def test_the_main_job_on_a_cpu(shell):
    done = shell.run("run_bench.sh -w -o results -s 100003 -n 4")
    rows = list(
        csv.DictReader((shell.folder / "results/results_cpu0.csv").read_text().splitlines())
    )
    assert [row["function"] for row in rows] == ["Copy", "Mul", "Add", "Triad", "Dot"]
    [folder] = shell.folder.glob("results/*Z-*")
    assert sorted(os.listdir(folder)) == ["results.csv", "run.json"]
    saved = runfile.load(folder)
    for row, result, arrays in zip(rows, saved.results, [2, 2, 3, 3, 2], strict=True):
        assert (row["num_times"], row["n_elements"], row["sizeof"]) == ("4", "100003", "8")
        rate = arrays * 8 * 100003 / min(result.seconds) / 1e6
        assert float(row["max_mbytes_per_sec"]) == pytest.approx(rate, rel=1e-5)
    assert saved.hosts[0].name == os.uname().nodename
    assert "CPU" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_the_main_job_on_a_gpu_reports_its_true_rate(shell):
    shell.fake_gpus(rates=[2e12])
    done = shell.run(f"{SMALL} -k all -w")
    rows = [line.split()[:5] for line in done.stdout.splitlines()[4:10]]
    kernels = ["Copy", "Mul", "Add", "Triad", "Dot", "Nstream"]
    assert rows == [[kernel, "2000.0", "2000.0", "0.0%", "75.1%"] for kernel in kernels]
    assert shell.names("results/*.csv") == ["results_gcd0.csv"]


@pytest.mark.parametrize(
    ("key", "shape"),
    [("x1/128/20480", "128x1-s20"), ("x4_nt/256/0", "256x4-nt"), ("x1_bounded/768/0", "768x1")],
)
def test_autotuning_finds_the_best_shape_of_an_unknown_card_and_a_flag_replays_it(
    shell, key, shape
):
    shell.fake_gpus(hip="gfx9999", penalties={key: 1, "default": 1.2})
    [tuned] = shell.json(f"{SMALL} --triad-only")["results"]
    [fixed] = shell.json(f"{SMALL} --triad-only --shape copy=256x1,triad={shape}")["results"]
    assert (tuned["shape"], tuned["parameters"]["method"]) == (shape, "tuned")
    assert (fixed["shape"], fixed["parameters"]["method"]) == (shape, "fixed")
    assert fixed["seconds"] == pytest.approx([3 * 8 * 8192 / 1e12] * 2)


def test_with_no_gpu_the_cpu_is_measured_and_the_user_is_told(shell):
    del shell.env["GPUBW_BACKEND"]
    shell.env["CUDA_VISIBLE_DEVICES"] = ""  # From a real CuPy, if there is one.
    assert "measuring the CPU" in shell.run(SMALL).stderr
    assert "--gpus all" in shell.run(f"{SMALL} -d 0", code=4).stderr


def test_options_as_people_type_them(shell):
    rows = shell.json("run_bench.sh stream -s 2**10 --numtimes=2 -p Single -k Dot,COPY")["results"]
    assert [(row["case"], row["size_bytes"]) for row in rows] == [("copy", 4096), ("dot", 4096)]


def test_babelstreams_flags(shell):
    line = "run_bench.sh --arraysize 1K -n 2 --device 0 --float --nstream-only --csv --mibibytes"
    header, row = shell.run(line).stdout.splitlines()
    assert header.split(",")[4] == "max_mibytes_per_sec"
    assert row.startswith("Nstream,2,1024,4,")
    shell.fake_gpus(rates=[1, 1])
    assert shell.run("run_bench.sh --list").stdout.splitlines()[1].startswith("1: Fake GPU 1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--flaot", "'--flaot'"),
        ("1024", "(1024)"),
        ("-s 0", "array size"),
        ("-s -5", "array size"),
        ("-s huge", "'huge'"),
        ("-s 2**999", "array size"),
        ("-s 2**43", "are free"),
        ("-n 1", "iterations"),
        ("-n 2**40", "iterations"),
        ("-p half", "single, float, double"),
        ("-p double --float", "contradicts"),
        ("-d 7", "device index 7"),
        ("-d first", "'first'"),
        ("-k copy,scale", "'scale'"),
        ("--triad-only --nstream-only", "one of"),
        ("--timer sundial", "'sundial'"),
        ("--shape 256x1", "not a CPU shape"),
        ("--shape tirad=x1", "'tirad'"),
        ("--backend metal", "'metal'"),
        ("--threads 60000", "may use"),
        ("--csv --json", "not both"),
        ("-o logs/", "file name"),
        ("--out /proc/nowhere", "cannot save the run in /proc/nowhere"),
        ("--out /dev/null/x --no-save -w", "Not a directory"),
        (f"-o {'x' * 300}", "too long"),
    ],
)
def test_bad_input_gets_one_message_and_nothing_is_measured(shell, options, cause):
    done = shell.run(f"{SMALL} {options}", code=2)
    [message] = done.stderr.splitlines()
    assert cause in message
    assert (done.stdout, shell.names("results/*")) == ("", [])


def test_a_broken_driver_is_named(shell):
    shell.fake_gpus(broken=803)
    done = shell.run(SMALL, code=4)
    assert (done.stdout, "cudaErrorSystemDriverMismatch" in done.stderr) == ("", True)


def test_wrong_data_gives_no_rate_anywhere_and_replaces_last_nights_csv(shell):
    shell.fake_gpus()
    shell.run(f"{SMALL} -w --no-save")
    shell.fake_gpus(fault={"kernel": "add", "launch": 40, "kind": "flip"})
    done = shell.run("run_bench.sh -s 8192 -w --shape reference", code=3)
    assert "a[8191] is" in done.stderr
    assert done.stdout.count("wrong") == 5
    assert len((shell.folder / "results/results_gcd0.csv").read_text().splitlines()) == 1
    [saved] = shell.saved_runs()
    assert all((row["status"], row["seconds"]) == ("wrong", []) for row in saved["results"])


def test_where_runs_are_saved(shell):
    shell.run(f"{SMALL} --no-save")
    assert shell.names("*") == []
    shell.run(f"{SMALL} -o a", env={"GPUBW_DATA_DIR": "data"})
    printed = shell.json(f"{SMALL} --out flag -o b", env={"GPUBW_DATA_DIR": "data"})
    assert shell.names("data/*.csv") + shell.names("flag/*.csv") == ["a_cpu0.csv", "b_cpu0.csv"]
    assert shell.saved_runs("flag") == [printed]
    assert printed["schema"] == 2


def test_an_unwritable_directory_that_no_flag_asked_for_is_only_a_warning(shell):
    done = shell.run(SMALL, env={"GPUBW_DATA_DIR": "/proc/nowhere"})
    assert "warning: cannot save" in done.stderr
    assert "Triad" in done.stdout


def test_a_disk_that_fills_up_still_gives_the_results_on_stdout(shell):
    done = shell.run(f"{SMALL} --out full", prefix=["prlimit", "--fsize=1000"], code=4)
    assert "Triad" in done.stdout
    assert "error: cannot write" in done.stderr


def test_a_name_with_spaces_and_bytes_that_are_not_utf8(shell):
    name = os.fsdecode(b"my $run\xe9")
    shell.run(SMALL, "-o", name)
    assert shell.names("results/*.csv") == [f"{name}_cpu0.csv"]
    assert len(shell.saved_runs()) == 1


def test_a_closed_pipe_loses_nothing(shell):
    read_end, write_end = os.pipe()
    os.close(read_end)
    shell.run(SMALL, stdout=write_end)
    os.close(write_end)
    assert shell.saved_runs()[0]["state"] == "complete"


@pytest.mark.parametrize(("redirection", "code"), [(">&-", 0), ("2>&-", 0), (">/dev/full", 4)])
def test_a_closed_or_full_stream_loses_nothing(shell, redirection, code):
    wrapper = ["sh", "-c", f'"$@" {redirection}', "wrapper"]
    shell.run(SMALL, prefix=wrapper, code=code, env={"PYTHONUNBUFFERED": "1"})
    assert shell.saved_runs()[0]["state"] == "complete"


def test_a_name_with_a_slash_is_a_path(shell):
    shell.run(f"{SMALL} --no-save -o ./here")
    assert shell.names("*") == ["here_cpu0.csv"]


def test_an_address_space_limit_counts_as_a_shortage(shell):
    limit = ["prlimit", f"--as={2**32}"]
    done = shell.run(f"{SMALL} -s 200M", prefix=limit, code=2, env={"OPENBLAS_NUM_THREADS": "1"})
    assert "not enough memory" in done.stderr


@contextmanager
def on_a_terminal(shell, line, until):
    """Start a command, and yield its process once its terminal shows this."""
    ours, theirs = pty.openpty()
    process = shell.start(line, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while until not in screen:
            screen += os.read(ours, 4096)
    yield process, screen
    os.close(ours)


def test_a_long_set_up_draws_a_bar_on_a_terminal(shell):
    shell.fake_gpus(hangs="getDeviceCount")
    with on_a_terminal(shell, "run_bench.sh -s 1024", b"Measuring") as (process, screen):
        process.kill()
        process.communicate()
    assert b"Measuring" in screen


def test_a_long_run_shows_its_progress_on_a_terminal(shell):
    with on_a_terminal(shell, "run_bench.sh -s 1M -n 1000000", b"0%") as (process, screen):
        process.terminate()
        assert "Triad" in finish(process, code=130).stdout
    assert b"Measuring" in screen


@pytest.mark.parametrize(
    "module", ["cli.main", "compat.babelstream.hip_stream", "compat.babelstream.run_babelstream"]
)
def test_help_needs_no_heavy_import(module):
    probe = f"""
import atexit, sys
from gpubw.{module} import main
heavy = {{"numpy", "rich", "cupy", "llvmlite", "msgspec"}}
atexit.register(lambda: print(heavy & set(sys.modules)))
main()
"""
    command = [sys.executable, "-c", probe, "--help"]
    output = subprocess.check_output(command, cwd=ROOT / "app", text=True)
    assert "Usage:" in output
    assert output.endswith("set()\n")


def test_help_and_version(shell):
    assert "--arraysize" in shell.run("run_bench.sh -h").stdout
    assert shell.run("run_bench.sh --version").stdout == f"gpubw {__version__}\n"
