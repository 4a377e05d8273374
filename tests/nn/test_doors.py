"""Networks from and to PyTorch and scikit-learn."""

import io

import numpy as np
import pytest
from expressions import KINKED, SMOOTH
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import encogpy as eg
from encogpy.nn.formulas import STANDARD

X = np.random.default_rng(0).normal(0, 3, (40, 3))


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch, which the extra `bench` has")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_scikit_learns_estimators_give_the_same_answers(activation):
    options = {"hidden_layer_sizes": (5, 4), "activation": activation, "max_iter": 3, "random_state": 0}
    regressor = MLPRegressor(**options).fit(X, X[:, :2])
    assert_allclose(eg.from_sklearn(regressor).predict(X), regressor.predict(X))
    for labels, columns in ((X.argmax(axis=1), slice(None)), (X[:, 0] > 0, slice(1, 2)), (X > 0, slice(None))):
        classifier = MLPClassifier(**options).fit(X, labels)
        assert_allclose(eg.from_sklearn(classifier).predict(X), classifier.predict_proba(X)[:, columns])


def test_other_estimators_are_refused_by_name():
    pipeline = make_pipeline(StandardScaler(), MLPRegressor())
    for estimator, message in (
        (MLPRegressor(), "not been fitted"),
        (pipeline, "Pipeline of StandardScaler"),
        (3, "int"),
    ):
        with pytest.raises(eg.OptionError, match=message):
            eg.from_sklearn(estimator)


def test_pytorch_stays_optional(python):
    script = """
        import sys
        sys.modules["torch"] = None
        import encogpy as eg
        try:
            eg.FlatNetwork([1, 1]).to_torch()
        except eg.OptionError as error:
            print(error)
    """
    assert "pip install torch" in python(script).stdout


def test_each_of_pytorchs_activations_comes_in_and_goes_back(torch):
    nn, x = torch.nn, torch.tensor(X)
    modules = [
        *(getattr(nn, name)() for name in ("ReLU", "SiLU", "Mish", "Sigmoid", "Tanh", "Softsign", "Identity", "GELU")),
        *(getattr(nn, name)() for name in ("PReLU", "SELU", "ReLU6", "Hardsigmoid", "Hardswish", "LogSigmoid")),
        *(getattr(nn, name)() for name in ("Tanhshrink", "Softshrink", "Hardshrink", "Softplus")),
        *(nn.LeakyReLU(0.2), nn.LeakyReLU(-1), nn.ELU(0.5), nn.CELU(2), nn.Softplus(3, 2), nn.GELU("tanh")),
        *(nn.Hardtanh(-1, 2), nn.Threshold(0.5, -1), nn.Softmax(dim=1), nn.Sequential(nn.ELU(2), nn.Tanh())),
    ]
    for module in modules:
        model = nn.Sequential(nn.Linear(3, 5), module, nn.Linear(5, 4, bias=False), nn.Linear(4, 2), module).double()
        net = eg.from_torch(model)
        assert_allclose(net.predict(X), model(x).detach(), atol=1e-8, err_msg=str(module))
        assert_allclose(net.to_torch(torch.float64)(x).detach(), model(x).detach(), atol=1e-8)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_of_our_activations_goes_out_with_its_gradient_and_comes_back(torch):
    for activation in [*STANDARD, "fann_sigmoid_stepwise", "encog_bipolar", *SMOOTH, *KINKED[:4], KINKED[5]]:
        net = eg.FlatNetwork([3, 5, 2], activation=activation, seed=0)
        x, model = torch.tensor(X, requires_grad=True), net.to_torch(torch.float64)
        assert_allclose(model(x).detach(), net.predict(x), atol=1e-8)
        model(x).sum().backward()
        by_inputs = np.zeros(X.shape) if x.grad is None else x.grad
        assert_allclose(by_inputs, net.vjp(X, np.ones((40, 2)))[1], atol=1e-8, err_msg=str(activation))
        torch.save(model, file := io.BytesIO())
        back = eg.from_torch(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
        assert back.activations == net.activations
        assert_array_equal(back.weights, net.weights)


def test_to_torch_gives_float32_and_draws_no_random_numbers(torch):
    state = torch.get_rng_state()
    assert eg.FlatNetwork([3, 2]).to_torch()(torch.ones(1, 3)).dtype == torch.float32
    assert torch.equal(state, torch.get_rng_state())


def test_other_layers_are_refused_by_name(torch):
    nn = torch.nn

    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    hooked = nn.Linear(3, 3)
    hooked.register_forward_hook(lambda module, inputs, outputs: -outputs)
    for layers, message in (
        ([nn.BatchNorm1d(3)], "BatchNorm1d at 1 "),
        ([nn.Sequential(nn.ReLU(), nn.Dropout())], r"Dropout at 1\.1 .*`dropout=`"),
        ([Doubled(3, 3)], "Doubled"),
        ([hooked], "hook"),
        ([nn.Softmax(dim=0)], "across the rows"),
        ([nn.PReLU(3)], "each neuron"),
        ([nn.Linear(4, 1)], "takes 4 inputs"),
    ):
        with pytest.raises(eg.OptionError, match=message):
            eg.from_torch(nn.Sequential(nn.Linear(3, 3), *layers))
    for model, message in ((nn.Sequential(nn.ReLU()), "ReLU at 0 stands before"), (nn.LSTM(1, 1), "not a LSTM")):
        with pytest.raises(eg.OptionError, match=message):
            eg.from_torch(model)


def test_what_a_sequential_cannot_hold_is_refused_by_name():
    for options, message in (({"embedding": eg.HashGrid(X)}, "HashGrid"), ({"context": "elman"}, "context layers")):
        with pytest.raises(eg.OptionError, match=message):
            eg.FlatNetwork([3, 4, 2], **options).to_torch()


def test_tensors_go_in_as_arrays_do(torch):
    net = eg.FlatNetwork([3, 4, 1], seed=0)
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16):
        x = torch.tensor(X, dtype=dtype, requires_grad=True)
        y, exact = x[:, 0] * 2, x.detach().double().numpy()
        assert_allclose(net.predict(x), net.predict(exact))
        assert_allclose(net.vjp(x, y)[0], net.vjp(exact, 2 * exact[:, 0])[0])
        loss = eg.Trainer(net, eg.Dataset(x, y, sample_weight=torch.ones(40)), device="numpy").evaluate()[0]
        assert loss == pytest.approx(np.mean((net.predict(exact) - 2 * exact[:, :1]) ** 2))
    with pytest.raises(eg.DataError, match="meta"):
        net.predict(torch.ones(2, 3, device="meta"))
