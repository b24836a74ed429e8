"""What every measuring front end does after it has read its arguments."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from gpubw.cli import values
from gpubw.cli.console import ConsoleObserver, show, tell
from gpubw.cli.job import ErrorStyle, Job
from gpubw.host.launcher import Launch
from gpubw.model.errors import ExitCode, GpubwError, UnavailableError
from gpubw.model.result import RunState
from gpubw.runner import ranks
from gpubw.runner.lockstep import Outcome
from gpubw.runner.run import run_request
from gpubw.runner.several_gpus import team_for_gpus
from gpubw.runner.stop import Stop
from gpubw.runner.team import Team, together

_JOIN_SECONDS = 30
_JOIN_SECONDS_TO_FAIL = 3


def run_job(read_arguments: Callable[[], Job], launch: Launch | None, style: ErrorStyle) -> int:
    """Returns the exit code. Under a launcher, one rank speaks for all, about bad input too."""
    patience_seconds = _JOIN_SECONDS
    try:
        read_arguments()
    except GpubwError:
        patience_seconds = _JOIN_SECONDS_TO_FAIL
    stop = Stop(values.hang_seconds(), last_words=tell)
    with stop, ranks.join(launch, stop, patience_seconds) as (team, warnings):
        try:
            code = _measure(together(team, read_arguments), team, launch, stop, warnings)
        except GpubwError as error:
            code = style.report(error) if team.leads else style.exit_code(error)
        # A launcher kills the job when one rank fails, so none leaves before the leader is done.
        with suppress(UnavailableError):
            code = team.broadcast(code)
        return code


def _measure(
    job: Job, team: Team, launch: Launch | None, stop: Stop, warnings: Sequence[str]
) -> int:
    request = job.request
    with closing(ConsoleObserver()) as observer, ExitStack() as helpers:
        if request.target.devices is not None:
            request, team = helpers.enter_context(team_for_gpus(request, stop))
        outcome = run_request(
            request, team, launch=launch, stop=stop, observer=observer, warnings=warnings
        )
    if outcome is None:
        return ExitCode.OK
    show(job.render(outcome.run))
    _explain(outcome)
    return outcome.exit_code


def _explain(outcome: Outcome) -> None:
    run = outcome.run
    for member, results in run.by_member():
        notes = (note for row in results for note in row.notes)
        for note in dict.fromkeys(notes):
            tell(f"{note} [{member.device.label}, rank {member.rank} on {member.host}]")
    explain_ending(outcome)


def explain_ending(outcome: Outcome) -> None:
    if outcome.run.state is RunState.INTERRUPTED:
        tell("interrupted: the results cover what had been measured and checked")
    if outcome.save_failure:
        tell(f"error: {outcome.save_failure}")
    for path in outcome.saved:
        tell(f"saved {path}")
