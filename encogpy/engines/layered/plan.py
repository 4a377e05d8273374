"""The cheapest way to cut a network's stages into launches, and the tiles for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from encogpy.engines.costs import cpu_step_cycles, gpu_step_cycles
from encogpy.engines.engine import Job
from encogpy.engines.layered.stages import Stage, StageLayout, Step
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.gemm import Tiles
from encogpy.runtime.reals import real_type
from encogpy.runtime.relay import can_relay
from encogpy.support.rounding import ceil_div

# Longer runs of stages save too little to be worth the search.
_LONGEST_RUN = 16
# In a relay: what a run takes to hear that the one before has ended, and what a group takes from its unit for that.
_RELAY_CYCLES, _TICKET_CYCLES = 2000, 300


@dataclass(frozen=True)
class _Machine:
    # What the layers' outputs and deltas may take, however many rows there are, and the partial gradients too.
    scratch_bytes: int
    launch_cycles: float
    # What it costs one compute unit to write a number of a partial gradient and to read it again.
    part_cycles: float
    # The most values that a group can read again for each of its tiles, and still find in the cache.
    reread_values: float
    # The scalar operations of an encoder that a compute unit does in a cycle.
    encoder_operations: float
    # Fitted to random jobs: how much longer than planned a pass takes, and the further cycles for each stage, and for
    # each value of x and of scratch.
    measured_over_planned: float
    stage_cycles: float = 0
    value_cycles: float = 0


_CPU = _Machine(
    scratch_bytes=1 << 26,
    launch_cycles=40_000,
    part_cycles=1.0,
    reread_values=math.inf,
    encoder_operations=2,
    measured_over_planned=1.7,
    value_cycles=5,
)
_GPU = _Machine(
    scratch_bytes=1 << 30,
    launch_cycles=17_000,
    part_cycles=0.7,
    reread_values=1 << 14,
    encoder_operations=64,
    measured_over_planned=1.1,
    stage_cycles=3000,
)


@dataclass(frozen=True)
class StageRun:
    """Stages that a group takes in one go. `spread` groups work on each tile of rows."""

    first: int
    end: int
    tiles: Tiles
    spread: int


class LaunchPlan:
    def __init__(self, device: Device, job: Job, offered: Sequence[Tiles], half: bool = False) -> None:
        limits = limits_of(device)
        real_bytes = real_type(job.precision).itemsize
        on_cpu = device.kind == "cpu"
        self.half = half
        self._units = limits.compute_units
        self._machine = _CPU if on_cpu else _GPU
        self._members = job.members
        stored_bytes = 2 if half else real_bytes
        # On a GPU, rows that start on a sector or a line of the cache are read in fewer requests.
        multiples = [offered[0].vector] if on_cpu else [max(4, size // stored_bytes) for size in (16, 32, 128)]
        self.layout = StageLayout(job, multiples, half=half)

        budget = min(self._machine.scratch_bytes, job.workspace, limits.largest_buffer // 2) // job.members
        self.most_rows = max(1, budget // (self.layout.columns * stored_bytes))
        self._most_parts = max(1, budget // (self.layout.packed_size * real_bytes))
        chunks = ceil_div(job.rows, self.most_rows)
        rows = ceil_div(job.rows, chunks)
        upright = [tiles for tiles in offered if tiles.is_upright]
        self.gradient_tiles = min(upright, key=lambda tiles: self._cut_rows(tiles, rows))
        other_work = chunks * self._cut_rows(self.gradient_tiles, rows)[0]
        other_launches = 1 + half + (chunks > 1)
        # What the encoder takes of one row, with all compute units at work.
        self.encoder_row_cycles = 0.0
        if encoder := job.topology.encoder:
            operations = job.members * encoder.kernel_code().operations
            self.encoder_row_cycles = operations / (self._units * self._machine.encoder_operations)
            other_work += job.rows * self.encoder_row_cycles
            other_launches += 1 + job.topology.encoder_learns
        values = job.members * job.rows * (self.layout.columns + self.layout.x_width) / self._units
        upkeep = self._machine.value_cycles * values + self._machine.stage_cycles * len(self.layout.stages)

        def way(tiles: Sequence[Tiles], *, is_relayed: bool) -> tuple[float, bool, list[StageRun]]:
            link = _RELAY_CYCLES if is_relayed else self._machine.launch_cycles
            cycles, runs = self._cut_stages(tiles, rows, link)
            work = self._machine.measured_over_planned * (chunks * (cycles - len(runs) * link) + other_work) + upkeep
            if is_relayed:
                groups = job.members * ceil_div(rows, tiles[0].m) * sum(run.spread for run in runs)
                if job.members > 1 and groups > self._units * tiles[0].sharing:
                    return math.inf, True, runs  # One member's waiting groups would keep the next from starting.
                work += chunks * max(_RELAY_CYCLES * len(runs), _TICKET_CYCLES * groups / self._units)
            launches = chunks * (other_launches + (1 if is_relayed else len(runs)))
            return (cpu_step_cycles if on_cpu else gpu_step_cycles)(job, limits, launches, work), is_relayed, runs

        ways = [way(offered, is_relayed=False)]
        if can_relay(limits) and len(ways[0][2]) > 1:
            ways += [way([tiles], is_relayed=True) for tiles in offered]
        self.cycles, self.is_relayed, self.runs = min(ways, key=lambda each: each[0])

    @property
    def launches(self) -> list[list[StageRun]]:
        return [self.runs] if self.is_relayed else [[run] for run in self.runs]

    @property
    def tiles(self) -> set[Tiles]:
        return {self.gradient_tiles, *(run.tiles for run in self.runs)}

    def gradient_launch(self, rows: int) -> tuple[int, int]:
        """Return the groups that sum the gradient of these rows, and the parts into which they cut them."""
        parts = self._cut_rows(self.gradient_tiles, rows)[1]
        return parts * self._tile_count(self.gradient_tiles), parts

    def _cut_stages(self, offered: Sequence[Tiles], rows: int, link_cycles: float) -> tuple[float, list[StageRun]]:
        """Dynamic programming: the best plan up to a stage is some last run after the best plan before it."""
        best: list[tuple[float, list[StageRun]]] = [(0.0, [])]
        for end in range(1, len(self.layout.stages) + 1):
            endings = [ending for tiles in offered for ending in self._last_launches(end, tiles, rows)]
            cycles, run = min(endings, key=lambda ending: best[ending[1].first][0] + ending[0])
            before, runs = best[run.first]
            best.append((before + cycles + link_cycles, [*runs, run]))
        return best[-1]

    def _last_launches(self, end: int, tiles: Tiles, rows: int) -> list[tuple[float, StageRun]]:
        stages = self.layout.stages
        row_tiles = ceil_div(rows, tiles.m)
        height = min(rows, tiles.m)
        launches = []
        if stages[end - 1].is_product and (spread := ceil_div(stages[end - 1].width, tiles.n)) > 1:
            busy, waiting = _work(stages[end - 1], tiles, height)
            cycles = self._launch_cycles(tiles, row_tiles * spread, busy / spread, waiting / spread)
            launches.append((cycles, StageRun(end - 1, end, tiles, spread)))
        busy = waiting = 0.0
        for first in reversed(range(max(0, end - _LONGEST_RUN), end)):
            stage = stages[first]
            if stage.width > tiles.n and stage.depth * tiles.m > self._machine.reread_values:
                break
            more_busy, more_waiting = _work(stage, tiles, height)
            busy = busy + more_busy
            waiting = waiting + more_waiting
            launches.append((self._launch_cycles(tiles, row_tiles, busy, waiting), StageRun(first, end, tiles, 1)))
            if stage.step == Step.ROUND_SCALED:
                break  # The scale is known only when every group has measured its loss.
        return launches

    def _launch_cycles(self, tiles: Tiles, groups: int, busy: float, waiting: float) -> float:
        return tiles.launch_cycles(groups * self._members, busy, waiting, self._units)

    def _tile_count(self, tiles: Tiles) -> int:
        return sum(ceil_div(layer.inputs, tiles.m) * ceil_div(layer.outputs, tiles.n) for layer in self.layout.learning)

    def _cut_rows(self, tiles: Tiles, rows: int) -> tuple[float, int]:
        """Return the cycles of the gradient's launch with the best number of parts, and that number."""
        count = self._tile_count(tiles)
        layers = self.layout.learning
        # The best choices fill a whole number of waves of groups.
        wave_groups = (waves * share * self._units for share in (1, tiles.sharing) for waves in (1, 2, 3, 4, 6, 8))
        fitting = (groups // (count * self._members) for groups in wave_groups)
        candidates = {max(1, min(parts, self._most_parts, ceil_div(rows, tiles.k))) for parts in (1, 2, 4, 8, *fitting)}

        def cycles(parts: int) -> float:
            depth = ceil_div(rows, parts)
            works = [tiles.work(layer.inputs, layer.outputs, depth) for layer in layers]
            busy, waiting = (sum(values) / count for values in zip(*works, strict=True))
            # Tiles differ in size, so the launch ends with some units idle while the largest finish.
            largest = max(tiles.work(min(x.inputs, tiles.m), min(x.outputs, tiles.n), depth)[0] for x in layers)
            collecting = self._members * parts * self.layout.packed_size * self._machine.part_cycles / self._units
            launch = self._launch_cycles(tiles, count * parts, busy, waiting)
            return launch + (largest - busy) * tiles.sharing + collecting

        return min((cycles(parts), parts) for parts in candidates)


def _work(stage: Stage, tiles: Tiles, rows: int) -> tuple[float, float]:
    if stage.is_product:
        return tiles.work(rows, stage.width, stage.depth)
    return rows * stage.width * tiles.cycles_per_result, tiles.start_cycles
