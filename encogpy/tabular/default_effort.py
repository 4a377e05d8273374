"""The effort of a fit that names none: "good", unless the request is one that only plain networks can meet."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from encogpy.engines.select import ENGINES
from encogpy.errors import OptionError
from encogpy.methods.rules import RateRule
from encogpy.nn.features import Feature
from encogpy.support.options.declaring import options_of
from encogpy.support.spelling import option, option_name
from encogpy.tabular.settings import FitSettings

_FEATURES_OF_RECIPES = {Feature.ENCODER, Feature.DROPOUT}


def settle_settings(request: Mapping[str, Any], say: Callable[[str], None], *, plain_output: str = "") -> FitSettings:
    """Return a request's settings, with the effort that it names, or else the default or the one that it needs.

    Parameters
    ----------
    request : mapping
        Keywords of `fit`. An effort of None is not named.
    say : callable
        Gets the reason if plain networks take the place of the default.
    plain_output : str
        The file that the model is for, if its format has no encoders.

    Raises
    ------
    OptionError
        If the named effort cannot meet the request.
    """
    given = {keyword: request[keyword] for keyword in options_of(FitSettings) if keyword in request}
    if not (is_named := given.get("effort") is not None):
        given.pop("effort", None)
    settings = FitSettings(**given)
    obstacle = _find_obstacle(settings, request.get("engine", "auto"), plain_output)
    if settings.effort == "quick" or not obstacle:
        return settings
    problem = f"{option('effort', settings.effort)} {obstacle}"
    if is_named:
        raise OptionError(f"{problem}. For plain networks, leave {option_name('effort')} out.")
    say(f"Training plain networks, as at {option('effort', 'quick')}, because {problem}.")
    return replace(settings, effort="quick")


def _find_obstacle(settings: FitSettings, engine: str, plain_output: str) -> str:
    """Why recipes with encoders cannot meet the request, to follow the effort's name. It is empty if they can."""
    if plain_output:
        return f"has encoders, which {plain_output} cannot hold and an .h5 file can"
    if not isinstance(settings.method, RateRule | None):
        return f"needs a method with a learning rate, such as adam, not {settings.method.name}"
    if engine in ENGINES and not ENGINES[engine].supports >= _FEATURES_OF_RECIPES:
        return f"has encoders and dropout, which the {engine} engine lacks"
    if isinstance(settings.activation, tuple) and settings.hidden is None:
        return f"chooses its own layers, so an activation for each needs {option('hidden')}"
    return ""
