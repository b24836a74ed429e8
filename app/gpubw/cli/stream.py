"""The options of `gpubw stream`. Values stay text here, so that one rank rejects them for all."""

from typing import Annotated

from typer import Context, Exit, Option

EXAMPLES = """\b
Examples:
  gpubw stream -w -o results
  gpubw stream --float -s 2**28 --kernels copy,triad
  gpubw stream --device all --shape reference --timer wall
  mpirun -np 8 ./run_bench.sh -n 50 -w
"""


# fmt: off
def stream(
    context: Context,
    size: Annotated[str | None, Option(
        "-s", "--arraysize", metavar="N",
        help="Elements in each array: 268435456, 2**28 or 256M. Default: that on a GPU; "
        "on a CPU, four times its cache.",
    )] = None,
    iterations: Annotated[str, Option(
        "-n", "--numtimes", metavar="N", help="Iterations; the first is a warm-up.",
    )] = "100",
    precision: Annotated[str | None, Option(
        "-p", "--precision", metavar="single|double", help="Default: double.",
    )] = None,
    use_float: Annotated[bool, Option("--float", help="The same as -p single.")] = False,
    device: Annotated[str | None, Option(
        "-d", "--device", metavar="N|all",
        help="A GPU, a list such as 0,2, or all at once. Default: 0, or under mpirun or srun "
        "the node-local rank.",
    )] = None,
    list_devices: Annotated[bool, Option("--list", help="List the devices and exit.")] = False,
    kernels: Annotated[str | None, Option(
        "-k", "--kernels", metavar="LIST",
        help="Any of copy,mul,add,triad,dot,nstream, or all. Default: the first five.",
    )] = None,
    triad_only: Annotated[bool, Option("--triad-only", help="The same as -k triad.")] = False,
    nstream_only: Annotated[bool, Option("--nstream-only", help="The same as -k nstream.")] = False,
    timer: Annotated[str | None, Option(
        "--timer", metavar="device|wall",
        help="GPU events (the default), or the host's clock around launch and wait.",
    )] = None,
    shape: Annotated[str, Option(
        "--shape", metavar="SHAPE",
        help="auto (a short trial), reference (BabelStream 4.0's), a shape from an earlier run "
        "such as 256x1, or a list such as copy=256x1,dot=1024x2.",
    )] = "auto",
    backend: Annotated[str | None, Option(
        "--backend", metavar="NAME",
        help="auto, cuda, rocm or cpu. Default: GPUBW_BACKEND, else auto.",
    )] = None,
    threads: Annotated[str | None, Option(
        "--threads", metavar="N", help="Threads for the CPU. Default: one for each core.",
    )] = None,
    write: Annotated[bool, Option(
        "-w", "--write", help="Also write NAME_gcd<i>.csv (CPU: NAME_cpu<i>.csv) in the data "
        "directory.",
    )] = False,
    name: Annotated[str | None, Option(
        "-o", "--name", metavar="NAME",
        help="The NAME of those files; implies -w. Default: results.",
    )] = None,
    out: Annotated[str | None, Option(
        "--out", metavar="DIR", help="The data directory. Default: GPUBW_DATA_DIR, else ./results.",
    )] = None,
    no_save: Annotated[bool, Option(
        "--no-save", help="Do not save run.json and results.csv.",
    )] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV in BabelStream's columns.")] = False,
    json: Annotated[bool, Option("--json", help="Print run.json.")] = False,
    mibibytes: Annotated[bool, Option("--mibibytes", help="Give rates in MiB/s.")] = False,
) -> None:
    """Measure the bandwidth of a device's own memory with the STREAM kernels."""
    options = locals().copy()
    options["unknown"] = tuple(options.pop("context").args)
    from gpubw.cli.stream_job import StreamOptions, run

    raise Exit(run(StreamOptions(**options)))
# fmt: on
