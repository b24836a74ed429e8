"""Options that the measuring commands share.

Values stay text here, so that under a launcher one rank rejects them for all.
"""

from typing import Annotated, Any

from typer import Option

# fmt: off
Iterations = Annotated[str, Option(
    "-n", "--numtimes", metavar="N", help="Iterations; the first is a warm-up.",
)]
Devices = Annotated[str | None, Option(
    "-d", "--device", metavar="N|all",
    help="A GPU, a list such as 0,2, or all. Default: 0, or under mpirun or srun the node-local "
    "rank.",
)]
InTurn = Annotated[bool, Option(
    "--in-turn", help="Measure a host's GPUs one after another, instead of all at once.",
)]
BackendName = Annotated[str | None, Option(
    "--backend", metavar="NAME", help="auto, cuda, rocm or cpu. Default: GPUBW_BACKEND, else auto.",
)]
CpuThreads = Annotated[str | None, Option(
    "--threads", metavar="N", help="Threads for the CPU. Default: one for each core.",
)]
NumaNode = Annotated[str | None, Option(
    "--numa-node", metavar="N", help="The NUMA node for host buffers. Default: the GPU's nearest.",
)]
Out = Annotated[str | None, Option(
    "--out", metavar="DIR", help="The data directory. Default: GPUBW_DATA_DIR, else ./results.",
)]
NoSave = Annotated[bool, Option("--no-save", help="Do not save run.json and results.csv.")]
TidyCsv = Annotated[bool, Option("--csv", help="Print results.csv.")]
Json = Annotated[bool, Option("--json", help="Print run.json.")]
# fmt: on


def as_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()`, with the words that it did not know in place of its context."""
    fields = dict(arguments)
    fields["unknown"] = tuple(fields.pop("context").args)
    return fields
