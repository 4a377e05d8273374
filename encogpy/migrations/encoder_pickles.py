"""The topologies and their input stages in the pickles of releases 0.3.0 and 0.4.0."""

from encogpy.migrations.stand_ins import State, stand_in
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.topology import Layer, Monotonicity, Topology


def _convert_input_stage(state: State) -> Embedding:
    """Its fields had the names that a file has."""
    return Embedding.from_description(state, len(state["centers"]))


def _convert_embedding(state: State) -> Embedding:
    stage: Embedding = state["_stage"]
    return stage.with_frequency(state["_frequency"])


def upgrade_embedding(state: State) -> State:
    """An embedding held its input stage, where now it is the encoder itself."""
    if "_stage" not in state:
        return state
    others = {name: value for name, value in state.items() if name not in ("_stage", "_frequency")}
    return vars(_convert_embedding(state)) | others


def _convert_topology(state: State) -> Topology:
    shape = state["sizes"], state["activations"], state["wiring"], state["missing_bits"]
    return Topology(*shape, encoder=state.get("stage"), monotonicity=state.get("monotonicity"))


CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.inputs.embedding": {"Embedding": stand_in(Embedding, _convert_embedding)},
    "encogpy.model.inputs.input_stage": {"InputStage": stand_in(Embedding, _convert_input_stage)},
    "encogpy.model.topology": {
        "Topology": stand_in(Topology, _convert_topology),
        "Layer": Layer,
        "Monotonicity": Monotonicity,
    },
}
