"""`encogpy info` and `encogpy devices`."""

import os
import platform
from dataclasses import asdict
from importlib import metadata

import numpy as np

from encogpy._version import __version__
from encogpy.cli.arguments import Commands, Options, add_command, add_no_cache, note, span
from encogpy.errors import OpenCLError
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import description_of
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.models import load_with_checkpoint
from encogpy.methods.state import Stop
from encogpy.nn.bundle import describe_parts, networks_of, provenance_of, recipes_of
from encogpy.nn.ensemble import Ensemble, Model
from encogpy.nn.mixture import Mixture, Part
from encogpy.nn.predictor import stored_calibration
from encogpy.runtime import devices as runtime
from encogpy.runtime.driver import why_no_driver
from encogpy.support.text import escaped
from encogpy.tables.encoding import encoding_of
from encogpy.tables.table import listed
from encogpy.training.self_check import check_engines

_DRIVER_VARIABLES = ("OCL_", "POCL_", "PYOPENCL_", "ENCOGPY_", "CUDA_VISIBLE", "ROCR_VISIBLE", "RUSTICL_")


def add_commands(commands: Commands) -> None:
    """Add `info` and `devices`."""
    add_command(commands, info).add_argument("model", metavar="MODEL", help="a saved model: .h5, .eg or .net")
    parser = add_command(commands, devices)
    parser.add_argument("--check", action="store_true", help="test every engine, and print what a bug report needs")
    add_no_cache(parser)


def info(options: Options) -> None:
    """Describe a saved model, checkpoint or forecaster."""
    if forecaster := forecaster_file.read(options.model):
        print(description_of(forecaster))
        _print_entries(forecaster.scores)
        return
    model, checkpoint = load_with_checkpoint(options.model)
    if isinstance(networks := networks_of(model), Mixture):
        _print_entries({"members": len(networks), "parts": len(networks.parts)})
        print(*describe_parts(model), sep="\n")
    else:
        _print_entries({"recipe": next(iter(recipes_of(model)), None)} | _network_entries(networks))
    _print_entries(_fitted_entries(model))
    if checkpoint:
        _print_entries(_checkpoint_entries(checkpoint))


def _checkpoint_entries(checkpoint: Checkpoint) -> dict[str, object]:
    stopping, best = checkpoint.stopping, checkpoint.best
    entries: dict[str, object] = {
        "diverged": int((checkpoint.state.counters["stop"] == Stop.DIVERGED).sum()) or None,
        "iterations": f"{checkpoint.iteration}" + (f" of {stopping.last_iteration}" if stopping.last_iteration else ""),
        "best_iteration": best and span(best.iteration),
        "rows": checkpoint.rows,
    }
    for index, part in enumerate(checkpoint.of_each_part):
        entries |= _of_part(index, _option_entries(part)) if checkpoint.parts else _option_entries(part)
    entries.update(patience=stopping.patience, target_loss=stopping.target_loss)
    return entries | {"unfinished": "encogpy fit" if checkpoint.attachment else None}


def _option_entries(checkpoint: Checkpoint) -> dict[str, object]:
    config = checkpoint.config
    entries = config.keywords() | {
        "loss": config.loss.name,
        "l1": span(config.l1),
        "l2": span(checkpoint.state.rule_state.get("l2", config.l2)),
        "flat_spot": config.flat_spot or None,
        "dropout": span(config.dropout) if np.any(config.dropout) else None,
    }
    return entries if config.batch_size else entries | {"shuffle": None, "seed": None}


def _of_part(index: int, entries: dict[str, object]) -> dict[str, object]:
    return {f"{name}[{index}]": value for name, value in entries.items()}


def _network_entries(networks: Part) -> dict[str, object]:
    topology = networks.topology
    return {
        "members": len(networks) if isinstance(networks, Ensemble) else None,
        "layers": topology,
        "activations": ", ".join(map(str, topology.activations)),
        "weights": topology.weight_count,
        "missing_links": len(topology.missing) or None,
        "input_stage": topology.encoder,
        "wiring": None if networks.embedding else next(iter(topology.features), None),
    }


def _fitted_entries(model: Model) -> dict[str, object]:
    calibration = stored_calibration(model)
    encoding = encoding_of(model)
    entries: dict[str, object] = {"held_out_residuals": calibration and len(calibration.residuals)}
    if encoding and not encoding.matches_by_name:
        entries["scaling"] = "FANN's"
    elif encoding:
        columns = (*encoding.input_columns, *encoding.target_columns)
        entries.update(inputs=listed(encoding.inputs, 100), targets=listed(encoding.targets, 100))
        entries["classes"] = listed(encoding.target_columns[0].categories, 100) or None
        entries["positive"] = encoding.positive
        entries["logarithms"] = listed([column.name for column in columns if column.is_logarithmic]) or None
        entries["never_negative"] = listed([encoding.targets[index] for index in encoding.never_negative]) or None
        entries["exposure"] = encoding.exposure and listed([encoding.exposure.name])
    if provenance := provenance_of(model):
        settings = provenance.settings
        scores = provenance.scores or {}
        entries.update(effort=settings.get("effort"), monotonic=settings.get("monotonic") or None)
        entries |= {f"held_out_{name}": f"{score:.6g}" for name, score in scores.items() if isinstance(score, float)}
    return entries


def _print_entries(entries: dict[str, object]) -> None:
    """Names and values alike may be a file's own text."""
    for name, value in entries.items():
        if value is not None:
            print(escaped(f"{name}: {value}"))


def devices(options: Options) -> None:
    """List the devices, in the order that --device auto tries them."""
    if options.check:
        _print_surroundings()
    found, failures = runtime.devices(), 0
    for device in found:
        print(f"{device.id:8} {device.name}")
        if device != runtime.NUMPY:
            limits = runtime.limits_of(device)
            print(
                f"{'':8} {device.platform}, driver {device.driver}; {limits.compute_units} compute units, "
                f"{limits.memory / 2**30:.1f} GiB, {'with' if device.has_float64 else 'no'} float64"
            )
            failures += _checked(device) if options.check else 0
    if found == [runtime.NUMPY]:
        note(why_no_driver())
    if failures:
        raise OpenCLError(f"{failures} of the checks failed. Avoid those engines, and report the output above.")


def _print_surroundings() -> None:
    packages = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "pyopencl", "h5py"))
    print(f"encogpy {__version__}, Python {platform.python_version()}, {packages}\n{platform.platform()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith(_DRIVER_VARIABLES):
            print(f"{name}={value}")


def _checked(device: runtime.Device) -> int:
    """Return the number of failures. Each line is out before the next check, in case the driver crashes."""
    limits = asdict(runtime.limits_of(device))
    failures = 0
    print(f"{'':8} {', '.join(f'{name} {value}' for name, value in limits.items())}", flush=True)
    for finding in check_engines(device):
        outcome = finding.problem or f"error {finding.error:.1e}"
        verdict = "ok" if finding.is_sound else "FAILED"
        print(f"{'':8} {finding.engine:15} {finding.precision:8} {verdict:7} {outcome}", flush=True)
        failures += not finding.is_sound
    return failures
