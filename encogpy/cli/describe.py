"""`encogpy info` and `encogpy devices`."""

from encogpy.cli.shared import Commands, Options, add_command, note
from encogpy.formats.models import load_with_checkpoint
from encogpy.model.network import topology_of
from encogpy.runtime import devices as runtime
from encogpy.runtime.driver import NO_DRIVER


def add_commands(commands: Commands) -> None:
    add_command(commands, info).add_argument("model", metavar="MODEL", help="a saved network or checkpoint")
    add_command(commands, devices)


def info(options: Options) -> None:
    """Describe a saved network or checkpoint."""
    net, checkpoint = load_with_checkpoint(options.model)
    lines: dict[str, object] = {
        "layers": topology_of(net),
        "activations": ", ".join(map(str, net.activations)),
        "weights": net.weights.size,
    }
    if checkpoint:
        planned = checkpoint.planned_iterations
        lines["iterations"] = f"{checkpoint.state.position.iteration}" + (f" of {planned}" if planned else "")
        lines.update(best_iteration=checkpoint.best_iteration, rows=checkpoint.rows)
        lines.update(checkpoint.recipe.as_options(), loss=checkpoint.recipe.loss.name)
        if checkpoint.recipe.batch_size is None:
            lines.update(shuffle=None, seed=None)
    for name, value in lines.items():
        if value is not None:
            print(f"{name}: {value}")


def devices(options: Options) -> None:
    """List the devices, in the order that --device auto tries them."""
    found = runtime.devices()
    for device in found:
        print(f"{device.id:8} {device.name}")
        if device != runtime.NUMPY:
            limits = runtime.limits_of(device)
            print(
                f"{'':8} {device.platform}, driver {device.driver}; {limits.compute_units} compute units, "
                f"{limits.memory / 2**30:.1f} GiB, {'with' if device.has_float64 else 'no'} float64"
            )
    if found == [runtime.NUMPY]:
        note(NO_DRIVER)
