"""`encogpy tune`."""

from encogpy.cli.arguments import Commands, Options, add_command, note
from encogpy.engines.tuned import file_of
from encogpy.errors import OptionError
from encogpy.formats.models import load
from encogpy.methods.options import PRECISIONS
from encogpy.nn.bundle import parts_of
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.network import FlatNetwork, topology_of
from encogpy.runtime.devices import NUMPY, devices, find_device
from encogpy.runtime.driver import NO_CACHE, caches_are_off
from encogpy.support.checks import whole_number
from encogpy.training.timing import random_rows
from encogpy.training.tuning import Trial, Tuner, keep, require_keepable

# A result serves from half to twice its width and from a quarter to four times its rows, so these leave no gap.
_WIDTHS = (16, 64, 256, 1024)
_ROWS = (4096, 65_536)
_BATCH_SIZE = 256
# NumPy must work out the right answers too, so a job that nobody asked for has at most this many operations.
_MOST_OPERATIONS = 2**36
# A mini-batch job has rows for this many batches.
_BATCHES = 16


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, tune)
    parser.add_argument("model", metavar="MODEL", nargs="?", help="a saved network (default: four of common widths)")
    parser.add_argument("--rows", type=int, metavar="N", help="tune full batches of this many rows")
    parser.add_argument("--batch-size", type=int, metavar="ROWS", help="tune mini-batches of this size")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--device", default="auto", help="default: the first")
    parser.add_argument("--forget", action="store_true", help="go back to the defaults")


def tune(options: Options) -> None:
    """Time the engines and tilings on your device, and keep the fastest right ones for later training."""
    device = devices()[0] if options.device == "auto" else find_device(options.device)
    if device == NUMPY:
        raise OptionError("NumPy has nothing to tune. `encogpy devices` lists the OpenCL devices.")
    if options.forget:
        file_of(device).unlink(missing_ok=True)
        note(f"{device} has its defaults")
        return
    if caches_are_off():
        raise OptionError(f"{NO_CACHE} is set, so the results would never be read. Unset it.")
    common = (FlatNetwork([width, width, width, 4], seed=0) for width in _WIDTHS)
    nets: list[Model] = [*common] if options.model is None else [*parts_of(load(options.model))]
    jobs = [(net, *job) for net in nets for job in _choose_jobs(net, options)]
    require_keepable(device)

    def shorten(setting: str) -> str:
        return setting.removesuffix(f" on {device.name}") or "the default"

    def report(trial: Trial) -> None:
        note(f"  {shorten(trial.setting):62}{trial.problem or f'{1e3 * trial.seconds:10.3f} ms'}")

    for net, rows, batch_size in jobs:
        size = f"batches of {batch_size:,}" if batch_size else f"{rows:,} rows"
        what = f"{topology_of(members_of(net)[0])}, {size}"
        note(f"{what}, on {device}")
        winner = Tuner(net, random_rows(net, rows), device, options.precision, batch_size).winner(report)
        keep(device, winner)
        merit = "because the default fails" if winner.gain == float("inf") else f"{winner.gain:.2f} times as fast"
        reason = f", {merit}" if winner.setting else ""
        print(f"{what}: {shorten(winner.setting)}{reason}", flush=True)
    note(f"kept in {file_of(device)}")


def _choose_jobs(net: Model, options: Options) -> list[tuple[int, int | None]]:
    """The rows and the batch size of each job to tune: those that were asked for, or else the usual ones."""
    asked: list[tuple[int, int | None]] = []
    if options.rows is not None:
        asked.append((whole_number("--rows", options.rows, at_least=1), None))
    if options.batch_size is not None:
        asked.append((_BATCHES * whole_number("--batch-size", options.batch_size, at_least=1), options.batch_size))
    most_rows = _MOST_OPERATIONS // (len(members_of(net)) * topology_of(members_of(net)[0]).operations_per_row)
    full = [(rows, None) for rows in _ROWS if rows <= max(most_rows, _ROWS[0])]
    return asked or [*full, (_BATCHES * _BATCH_SIZE, _BATCH_SIZE)]
