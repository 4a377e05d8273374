"""`encogpy bench`."""

from encogpy.cli.arguments import Commands, Options, add_command, add_no_cache, note
from encogpy.formats.models import load
from encogpy.methods.options import PRECISIONS
from encogpy.nn.bundle import parts_of
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.network import FlatNetwork, topology_of
from encogpy.runtime.devices import devices, find_device
from encogpy.support.checks import whole_number
from encogpy.training.timing import random_rows, time_engines

_DEFAULT_SIZES = (32, 32, 32, 1)
# By default, there are as many rows as make a pass of this many operations.
_DEFAULT_OPERATIONS = 10**9


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, bench)
    add_no_cache(parser)
    parser.add_argument("model", metavar="MODEL", nargs="?", help="a saved network (default: a 32-32-32-1 network)")
    parser.add_argument("--rows", type=int, metavar="N", help="default: 1,000 to 100,000, by the network's size")
    parser.add_argument("--batch-size", type=int, metavar="ROWS", help="default: all rows")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--device", help="default: every device")


def bench(options: Options) -> None:
    """Time a training iteration on each device and engine, with random rows."""
    net = FlatNetwork(_DEFAULT_SIZES, seed=0) if options.model is None else load(options.model)
    for part in parts_of(net):
        _time_part(part, options)


def _time_part(net: Model, options: Options) -> None:
    members = len(members_of(net))
    topology = topology_of(members_of(net)[0])
    operations_per_row = members * topology.operations_per_row
    usual = min(100_000, max(1000, round(_DEFAULT_OPERATIONS // operations_per_row, -3)))
    rows = usual if options.rows is None else whole_number("--rows", options.rows, at_least=1)
    if options.batch_size is not None:
        whole_number("--batch-size", options.batch_size, at_least=1)
    chosen_devices = devices() if options.device in (None, "auto") else [find_device(options.device)]
    data = random_rows(net, rows)

    what = f"a {topology} network" if members == 1 else f"{members} {topology} networks"
    note(f"{what} on {rows:,} rows; * marks the engine that auto takes on each device")
    print(f"{'device':8}{'engine':18}{'precision':10}{'ms/iteration':>14}{'GFLOP/s':>10}")
    for device in chosen_devices:
        for timing in time_engines(net, data, device, options.precision, options.batch_size):
            if timing.seconds is None:
                result = f"- {timing.problem.splitlines()[0]}"
            else:
                speed = rows * operations_per_row / timing.seconds / 1e9
                result = f"{timing.precision:10}{1e3 * timing.seconds:14.3f}{speed:10.1f}"
            print(f"{device.id:8}{timing.engine + (' *' if timing.chosen else ''):18}{result}", flush=True)
