"""scikit-learn's multi-layer perceptrons as networks."""

from typing import Any

from encogpy.errors import OptionError
from encogpy.nn.doors.stack import StackBuilder
from encogpy.nn.network import FlatNetwork

_OUR_NAMES = {"identity": "linear", "logistic": "sigmoid"}


def from_sklearn(mlp: Any) -> FlatNetwork:
    """Return a network with a copy of the weights of a fitted `MLPRegressor` or `MLPClassifier`.

    Parameters
    ----------
    mlp : MLPRegressor or MLPClassifier
        The estimator itself. A pipeline's other steps have no place in a network.

    Returns
    -------
    FlatNetwork
        Its outputs are those of `predict`, or a classifier's probabilities in the order of `classes_`. For two
        classes it has one output, as the estimator has inside: the probability of the second.

    Raises
    ------
    OptionError
        If it is anything else, or has not been fitted.

    Examples
    --------
    >>> from sklearn.neural_network import MLPRegressor
    >>> x = np.linspace(-1, 1, 20)[:, None]
    >>> mlp = MLPRegressor(hidden_layer_sizes=[4], solver="lbfgs", tol=0.1, random_state=0).fit(x, x[:, 0])
    >>> np.allclose(eg.from_sklearn(mlp).predict(x)[:, 0], mlp.predict(x))
    True
    """
    kind = type(mlp).__name__
    if not any(parent.__name__ == "BaseMultilayerPerceptron" for parent in type(mlp).__mro__):
        steps = ", ".join(type(step).__name__ for _, step in getattr(mlp, "steps", ()))
        advice = f" of {steps}. Pass its last step, and transform the rows with the others" if steps else ""
        raise OptionError(f"Expected an MLPRegressor or an MLPClassifier, not a {kind}{advice}.")
    if not hasattr(mlp, "coefs_"):
        raise OptionError(f"This {kind} has not been fitted, so it has no weights.")
    stack = StackBuilder()
    names = [*[mlp.activation] * (len(mlp.coefs_) - 1), mlp.out_activation_]
    for weights, biases, name in zip(mlp.coefs_, mlp.intercepts_, names, strict=True):
        stack.add_linear(weights.T, biases)
        stack.add_activation(_OUR_NAMES.get(name, name))
    return stack.network()
