"""`encogpy info` and `encogpy devices`."""

from encogpy.cli.shared import Commands, Options, add_command, note, span
from encogpy.formats.models import load_with_checkpoint
from encogpy.model.ensemble import Ensemble, members_of
from encogpy.model.network import topology_of
from encogpy.model.run import Stop
from encogpy.model.table import listed
from encogpy.runtime import devices as runtime
from encogpy.runtime.driver import NO_DRIVER


def add_commands(commands: Commands) -> None:
    add_command(commands, info).add_argument("model", metavar="MODEL", help="a saved model: .h5, .eg or .net")
    add_command(commands, devices)


def info(options: Options) -> None:
    """Describe a saved network, ensemble or checkpoint."""
    model, checkpoint = load_with_checkpoint(options.model)
    net = members_of(model)[0]
    lines: dict[str, object] = {
        "members": len(model) if isinstance(model, Ensemble) else None,
        "layers": topology_of(net),
        "activations": ", ".join(map(str, net.activations)),
        "weights": net.weights.size,
        "missing_links": len(topology_of(net).missing) or None,
        "wiring": topology_of(net).oddity or None,
        "held_out_residuals": model._calibration and len(model._calibration.residuals),
    }
    if (encoding := model.encoding) and not encoding._by_name:
        lines["scaling"] = "FANN's"
    elif encoding:
        lines.update(inputs=listed(encoding.inputs, 100), targets=listed(encoding.targets, 100))
        lines["classes"] = listed(encoding._targets[0].categories, 100) or None
    if checkpoint:
        planned, best = checkpoint.planned_iterations, checkpoint.best
        lines["diverged"] = int((checkpoint.state.position["stop"] == Stop.DIVERGED).sum()) or None
        lines["iterations"] = f"{checkpoint.iteration}" + (f" of {planned}" if planned else "")
        lines.update(best_iteration=best and span(best.iteration), rows=checkpoint.rows)
        recipe = checkpoint.recipe
        l2 = checkpoint.state.rule_state.get("l2", recipe.l2)
        lines.update(recipe.as_options(), loss=recipe.loss.name, l1=span(recipe.l1), l2=span(l2))
        lines["flat_spot"] = recipe.flat_spot or None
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
