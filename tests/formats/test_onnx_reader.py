"""Stacks of dense layers from ONNX files, against onnxruntime."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from expressions import KINKED, SMOOTH
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from places import needs_gcc

import encogpy as eg
from encogpy.nn.formulas import STANDARD

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 2, (30, 3)).astype(np.float32)
CONSTANTS = {"w": RANDOM.normal(size=(3, 4)), "b": RANDOM.normal(size=4), "v": RANDOM.normal(size=(2, 4)), "six": 6}
# NumPy computes the branch that `where` drops.
with_dropped_branches = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def run(path, x):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(","), [output], **attributes)


def written(path, *middle, first=()):
    """Two linear layers. The nodes between them go from `sums` to `hidden`."""
    start = [*first, node("MatMul", "rows,w" if first else "x,w", "product"), node("Add", "b,product", "sums")]
    nodes = [*start, *middle, node("Gemm", "hidden,v", "y", transB=1, alpha=0.5)]
    ends = ([helper.make_tensor_value_info(name, 1, ["rows", width])] for name, width in (("x", 3), ("y", 2)))
    constants = [numpy_helper.from_array(np.float32(values), name) for name, values in CONSTANTS.items()]
    graph = helper.make_graph(nodes, "mlp", *ends, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("middle", "name"),
    [
        *(([node(op, "sums", "hidden")], op.lower()) for op in ("Relu", "Tanh", "Sigmoid", "Softplus", "Mish", "Gelu")),
        *(([node(op, "sums", "hidden")], "traced") for op in ("Selu", "HardSigmoid", "HardSwish")),
        ([node("LeakyRelu", "sums", "hidden", alpha=0.25)], "leaky_relu"),
        ([node("Elu", "sums", "hidden", alpha=0.5)], "elu"),
        ([node("Celu", "sums", "hidden", alpha=0.5)], "traced"),
        ([node("Gelu", "sums", "hidden", approximate="tanh")], "traced"),
        ([node("Softmax", "sums", "hidden")], "softmax"),
        ([node("Identity", "sums", "hidden")], "linear"),
        ([node("Sigmoid", "sums", "share"), node("Mul", "sums,share", "hidden")], "silu"),
        ([node("Relu", "sums", "high"), node("Clip", "high,,six", "hidden")], "traced"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0].op_type,
)
def test_other_programs_files_give_the_runtimes_answers(middle, name, tmp_path):
    net = eg.load(path := written(tmp_path / "mlp.onnx", *middle, first=[node("Cast", "x", "rows", to=1)]))
    assert net.activations[0].name == name
    assert_allclose(net.predict(X), run(path, X), atol=1e-5)


@with_dropped_branches
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_our_exports_run_and_come_back(precision, tmp_path):
    exported = [function for place, function in enumerate(SMOOTH) if place != len(SMOOTH) - 1]
    for activation in [*STANDARD, *exported, *KINKED, np.floor, np.rint]:
        net = eg.FlatNetwork([3, 4, 1, 2], activation=activation, seed=0)
        net.weights = net.weights / 4 + 0.01
        eg.save(net, path := tmp_path / "net.onnx", precision=precision)
        back = eg.load(path)
        assert_allclose(run(path, X.astype(precision)), net.predict(X), rtol=1e-5, atol=2e-6, err_msg=str(activation))
        assert_allclose(back.predict(X), net.predict(X), rtol=1e-5, atol=2e-6, err_msg=str(activation))
        assert not isinstance(activation, str) or back.activations[0].name == activation
    with pytest.raises(eg.ModelFileError, match="no operator for gammaln"):
        eg.save(eg.FlatNetwork([3, 4], output=SMOOTH[-1]), path)


@needs_gcc
@with_dropped_branches
def test_the_c_export_takes_a_traced_activation(tmp_path):
    def everything(z):
        return sum(function(z) for function in (*SMOOTH, *KINKED)) + (z > 0) / (1 + (z > 1)) - np.floor(-z) * np.rint(z)

    net = eg.FlatNetwork([3, 4, 2], activation=everything, seed=0)
    eg.save(net, tmp_path / "net.c")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "net.c", "-o", "net.so", "-lm"], cwd=tmp_path, check=True)
    x, y = X.astype(np.float64), np.empty((len(X), 2))
    for row, outputs in zip(x, y, strict=True):
        np.ctypeslib.load_library("net", tmp_path).net_predict(row.ctypes, outputs.ctypes)
    assert_allclose(y, net.predict(x), rtol=1e-10)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_pytorchs_export_comes_in(dynamo, tmp_path):
    torch = pytest.importorskip("torch", reason="needs PyTorch, which the extra `bench` has")
    if dynamo:
        pytest.importorskip("onnxscript", reason="needs onnxscript")
    layers = [torch.nn.Linear(3, 40), torch.nn.GELU(), torch.nn.Linear(40, 40), torch.nn.SiLU(), torch.nn.Linear(40, 2)]
    model = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Softmax(1)).eval()
    torch.onnx.export(model, (torch.tensor(X),), tmp_path / "mlp.onnx", dynamo=dynamo)
    net = eg.load(tmp_path / "mlp.onnx")
    assert [activation.name for activation in net.activations] == ["gelu", "silu", "softmax"]
    assert_allclose(net.predict(X), model(torch.tensor(X)).detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("middle", "first", "message"),
    [
        ([node("LayerNormalization", "sums,b", "hidden", name="norm\x1b")], [], r"LayerNormalization node 'norm\\x1b'"),
        ([node("Mul", "sums,b", "hidden")], [], "Mul node has a constant for each column"),
        ([node("Softmax", "sums", "hidden", axis=0)], [], "Softmax node is neither"),
        ([node("Relu", "sums", "high"), node("Add", "high,product", "hidden")], [], "Add node does not read the layer"),
        ([node("Relu", "sums", "hidden", domain="com.example")], [], "Relu node is neither"),
        ([node("MatMul", "sums,sums", "hidden")], [], "no constants"),
        ([node("MatMul", "sums,w", "hidden")], [], "takes 3 inputs"),
        ([node("Relu", "sums,sums,sums", "hidden")], [], "Relu node: its inputs"),
        ([node("Relu", "sums", "hidden")], [node("Sub", "x,six", "rows")], "Sub node stands before"),
    ],
)
def test_anything_else_is_refused_by_name(middle, first, message, tmp_path):
    with pytest.raises(eg.ModelFileError, match=message):
        eg.load(written(tmp_path / "mlp.onnx", *middle, first=first))


def test_a_damaged_file_is_refused_or_read(tmp_path):
    content = written(path := tmp_path / "mlp.onnx", node("Elu", "sums", "hidden", alpha=0.5)).read_bytes()
    random, refused = np.random.default_rng(1), 0
    for place in random.integers(len(content), size=300):
        path.write_bytes(content[:place] + random.bytes(1) + content[place + 1 :] * (random.random() < 0.9))
        try:
            assert eg.load(path).sizes[0] == 3
        except eg.ModelFileError:
            refused += 1
    assert refused > 100


def test_weights_outside_the_models_folder_are_not_read(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(48))
    (tmp_path / "models").mkdir()
    model = onnx.load(written(path := tmp_path / "models" / "mlp.onnx", node("Relu", "sums", "hidden")))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../secret")
    model.graph.initializer[0].ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    with pytest.raises(eg.ModelFileError, match="secret"):
        eg.load(path)
