"""The command line of `devport verify`."""

import tempfile
from pathlib import Path

import click

from devport.options import TIMEOUT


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
    help="With --gpu: run this git revision too, and show the first operation that differs.",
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
    timeout: float | None,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND with no GPU, on a simulated one, or on a simulated Mac.

    \b
    devport verify -- python train.py
    devport verify --gpu --against HEAD -- python train.py

    Exits 0 with no device fault, 1 on a device fault or a differing operation, 2 on wrong usage,
    and 3 when COMMAND failed for another reason.
    """
    if mps and (gpu or keep_going or against is not None):
        raise click.UsageError("--mps does not go with --gpu, --against or --keep-going")
    if keep_going and gpu:
        raise click.UsageError("--keep-going runs without a GPU, so it does not go with --gpu")
    if against is not None and not gpu:
        raise click.UsageError("--against compares runs on the simulated GPU; add --gpu")

    # Imported here, so that `devport --help` does not pay for them.
    from devport.interrupts import Interrupted, interrupts_as_exception
    from devport.port.revision import mend_age
    from devport.verify.against import verify_against
    from devport.verify.display import say
    from devport.verify.launch import Job, launch
    from devport.verify.probe import settings
    from devport.verify.verdict import judge

    mode = settings.GPU if gpu else settings.KEEP_GOING if keep_going else settings.PLAIN
    job = Job(command, settings.MPS if mps else mode, timeout)
    try:
        with interrupts_as_exception(), tempfile.TemporaryDirectory(prefix="devport-") as folder:
            scratch = Path(folder).resolve()
            if against is None:
                context.exit(judge(job, launch(job, scratch)))
            context.exit(verify_against(job, against, scratch, mend_age))
    except Interrupted as interrupt:
        say(f"devport verify: interrupted by {interrupt.signal.name}")
        context.exit(128 + interrupt.signal)
