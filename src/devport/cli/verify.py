"""The command line of `devport verify`."""

import tempfile
from pathlib import Path

import click

from devport.cli.options import TIMEOUT


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--keep-going",
    is_flag=True,
    help="Carry each CUDA request out on the CPU, and list every line that made one.",
)
@click.option("--gpu", is_flag=True, help="Run on a simulated GPU, and fail where CUDA would.")
@click.option("--mps", is_flag=True, help="Run on a simulated Mac, and fail where MPS would.")
@click.option(
    "--against",
    metavar="REV",
    help="Run this git revision on a simulated GPU too, and show the first value that differs.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --against: stop each run after this many optimizer steps.",
)
@TIMEOUT
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def verify(
    context: click.Context,
    keep_going: bool,
    gpu: bool,
    mps: bool,
    against: str | None,
    steps: int | None,
    timeout: float | None,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND with no GPU, on a simulated one, or on a simulated Mac.

    \b
    devport verify -- python train.py
    devport verify --against HEAD --steps 3 -- python train.py

    Exits 0 with no device fault, 1 on a device fault or a difference, 2 on wrong usage, and 3 when
    COMMAND failed for another reason or nothing could be compared.
    """
    if mps and (gpu or keep_going or against is not None):
        raise click.UsageError("--mps does not go with --gpu, --against or --keep-going")
    if keep_going and gpu:
        raise click.UsageError("--keep-going runs without a GPU, so it does not go with --gpu")
    if keep_going and against is not None:
        raise click.UsageError("--keep-going does not go with --against")
    if steps and against is None:
        raise click.UsageError("--steps limits a comparison; add --against")

    # Imported here, so that `devport --help` does not pay for them.
    from devport.interrupts import Interrupted, interrupts_as_exception
    from devport.port.original import upgrade_revision
    from devport.runtime.probe import settings
    from devport.verify.against import verify_against
    from devport.verify.display import say
    from devport.verify.launch import Job, launch
    from devport.verify.revision import Revision
    from devport.verify.summary import Exit, judge
    from devport.verify.trials import trials_in

    mode = settings.GPU if gpu else settings.KEEP_GOING if keep_going else settings.PLAIN
    job = Job(command, settings.MPS if mps else mode, timeout, steps or 0)
    try:
        with interrupts_as_exception():
            if against is None:
                with tempfile.TemporaryDirectory(prefix="devport-") as scratch:
                    context.exit(judge(job, launch(job, Path(scratch).resolve())))
            revision = Revision(against)
            with trials_in(revision.root) as trials:
                context.exit(verify_against(job, revision, trials, upgrade_revision))
    except OSError as error:
        say(f"devport verify: a scratch file failed: {error}. Make room there, or set TMPDIR.")
        context.exit(Exit.OTHER_FAILURE)
    except Interrupted as interrupt:
        say(f"devport verify: interrupted by {interrupt.signal.name}")
        context.exit(128 + interrupt.signal)
