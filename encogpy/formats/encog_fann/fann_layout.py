"""The keys of FANN's .net files, and how its numbering of neurons maps to Encog's slots."""

import numpy as np

from encogpy.nn.topology import Topology
from encogpy.support.arrays import Integers

NEURONS = "neurons (num_inputs, activation_function, activation_steepness)"
CONNECTIONS = "connections (connected_to_neuron, weight)"
SCALING_KEYS = [
    [f"scale_{name}_{side}" for name in ("mean", "deviation", "new_min", "factor")] for side in ("in", "out")
]
# The prefix of the keys below among a network's settings.
SETTING = "fann."
# What only FANN's own training uses, in the order in which it must be written.
TRAINING_DEFAULTS = {
    "learning_rate": "0.700000",
    "learning_momentum": "0.000000",
    "training_algorithm": "2",
    "train_error_function": "1",
    "train_stop_function": "0",
    "cascade_output_change_fraction": "0.010000",
    "quickprop_decay": "-0.000100",
    "quickprop_mu": "1.750000",
    "rprop_increase_factor": "1.200000",
    "rprop_decrease_factor": "0.500000",
    "rprop_delta_min": "0.000000",
    "rprop_delta_max": "50.000000",
    "rprop_delta_zero": "0.100000",
    "cascade_output_stagnation_epochs": "12",
    "cascade_candidate_change_fraction": "0.010000",
    "cascade_candidate_stagnation_epochs": "12",
    "cascade_max_out_epochs": "150",
    "cascade_min_out_epochs": "50",
    "cascade_max_cand_epochs": "150",
    "cascade_min_cand_epochs": "50",
    "cascade_num_candidate_groups": "2",
    "bit_fail_limit": "0.35",
    "cascade_candidate_limit": "1000",
    "cascade_weight_multiplier": "0.4",
    "cascade_activation_functions_count": "10",
    "cascade_activation_functions": "3 5 7 8 10 11 14 15 16 17",
    "cascade_activation_steepnesses_count": "4",
    "cascade_activation_steepnesses": "0.25 0.5 0.75 1",
}


def layer_sizes(topology: Topology) -> list[int]:
    """A layered network has a bias in every layer, the output's too. A shortcut network has one in its first."""
    return [size + (not topology.wiring.shortcut or not layer) for layer, size in enumerate(topology.sizes)]


def slots_of_neurons(topology: Topology) -> Integers:
    """The slot of each of FANN's neurons, or -1 for a bias that has none."""
    layers = zip(topology.slots.starts, topology.slots.counts, layer_sizes(topology), strict=True)
    return np.array([start + index if index < held else -1 for start, held, size in layers for index in range(size)])


def neurons_of_slots(topology: Topology) -> Integers:
    """For each of our slots, FANN's number of its neuron."""
    slots = slots_of_neurons(topology)
    neurons = np.zeros(topology.slots.total, np.int64)
    neurons[slots[slots >= 0]] = np.flatnonzero(slots >= 0)
    return neurons
