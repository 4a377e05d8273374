"""Training steps for a network whose encoder has a table: the host's side of cl/update/table.cl."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.layered.engine import LayeredEngine
from encogpy.engines.layered.table import DeviceTable
from encogpy.engines.packing import Role, narrowed
from encogpy.errors import OpenCLError
from encogpy.methods.state import TrainState
from encogpy.optim.on_device import DeviceOptimizer
from encogpy.optim.optimizer import HostWeights
from encogpy.runtime.mirror import OnDemand
from encogpy.runtime.queue import Buffer, Kernel, Launch
from encogpy.support.arrays import Flags, Floats, all_finite

# The places of a record's two whole numbers, from its end.
_MOVED_AT, _SAVED_IN = -2, -1


class TableOptimizer(DeviceOptimizer):
    """Its parent moves the layers. Neither a step nor a call costs the table's size, unless its weights are wanted."""

    engine: LayeredEngine
    _bursts = 0

    @cached_property
    def _table(self) -> DeviceTable:
        assert self.engine.table
        return self.engine.table

    @cached_property
    def _record_size(self) -> int:
        return (2 * len(self._state_names) + 2) * self._table.layout.width + 2

    @property
    def _is_by_field(self) -> bool:
        """Whether the device keeps each field of all records together, rather than each record."""
        return self.engine.reduction.group_size > 1

    @cached_property
    def _records(self) -> Buffer:
        return self._queue.allocate(self._members * self._table.entries * self._record_size, self.engine.real)

    @cached_property
    def _burst(self) -> Buffer:
        return self._queue.allocate(1, np.int32)

    @cached_property
    def _best_tables(self) -> list[Buffer]:
        """The best table, and what that was before the burst."""
        return [self._queue.allocate(self._table.values.count, self.engine.real) for _ in range(2)]

    @cached_property
    def _host_table(self) -> OnDemand:
        return OnDemand(self._queue, self._table.values)

    def _table_kernel(self, name: str) -> Kernel:
        defines = {**self._defines, **self._table.defines, "VECTOR": 1}
        return self.engine.reduction.kernel("update/table.cl", name, defines)

    def _plan_steps(self) -> None:
        super()._plan_steps()
        table, (block,) = self._table, self.engine.job.topology.blocks
        role = Role.SPARED + self.engine.packing.rates.index(block.rate)
        self._table_step = self._table_kernel("update_table").launch(
            table.groups_for_visits(self._schedule.rows),
            self._members,
            *(*table.sum_arguments, table.values),
            *(self._records, role, self._burst, self._settings, self._counter_buffer, self._penalties, self._groups),
        )
        self._step = [[*launches, self._table_step] for launches in self._step]

    def _run_and_read(
        self, launches: Iterable[Launch], others: list[tuple[Buffer, int, int]], *, with_weights: bool
    ) -> list[NDArray[Any]] | None:
        try:
            return super()._run_and_read(launches, others, with_weights=with_weights)
        except KeyboardInterrupt:
            with suppress(OpenCLError):
                self._queue.run([self._table_step])  # It ends a step that has moved the layers, and forgets any other.
                self._table.clear_gradient()
            raise

    def _take_snapshot(self, steps: int) -> None:
        self._bursts = self._bursts % 2**30 + 1
        self._queue.start_writing(self._burst, np.array([self._bursts]))
        if self.monitored:
            self._queue.copy(*reversed(self._best_tables))
        super()._take_snapshot(steps)

    def _take_stopping(self) -> None:
        super()._take_stopping()
        if self.monitored:
            arguments = (self._table.size, self._table.values, self._best_tables[0], self._counter_buffer)
            groups = self._queue.limits.compute_units
            self._validation_launches.append(
                self._table_kernel("keep_best_table").launch(groups, self._members, *arguments)
            )

    def _validate(self, first: bool) -> None:
        if first:
            self._queue.copy(self._best_tables[0], self._table.values)
        super()._validate(first)

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        table = self._table
        for member in np.flatnonzero(self._everyone if chosen is None else chosen).tolist():
            records = np.zeros((table.entries, self._record_size), self.engine.real)
            for row, name in zip(self._rows_in(records), self._state_names, strict=False):
                row[:] = narrowed(state.rule_state[name][member, -table.size :], self.engine.real).reshape(row.shape)
            self._stamps_in(records, _MOVED_AT)[:] = -1
            table.write(state.weights[member, None], member)
            self._queue.write(self._records, records.T if self._is_by_field else records, member * records.size)
        self._host_table.know(self._queue.read(table.values))
        super().restore(state, chosen)

    def _rows_in(self, records: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of the state, the previous weights, the saved weights and the saved state."""
        return np.split(records[..., :_MOVED_AT], 2 * len(self._state_names) + 2, axis=-1)

    def _stamps_in(self, records: NDArray[Any], place: int) -> NDArray[np.int32]:
        return records.view(np.int32)[..., place * (records.itemsize // 4), None]

    def _unpacked(self, buffer: Buffer) -> Floats:
        layers = super()._unpacked(buffer)
        tables = np.reshape(self._tables_beside(buffer), (layers.shape[1], self._members, self._table.size))
        return np.concatenate([layers, tables.swapaxes(0, 1)], axis=-1)

    def _tables_beside(self, buffer: Buffer) -> list[NDArray[Any]]:
        """The table's part of each array that one of the parent's buffers holds for the layers."""

        def read(source: Buffer) -> NDArray[Any]:
            return self._queue.read(source).reshape(self._members, self._table.entries, -1)

        weights = read(self._table.values)
        if buffer is self.engine.weights:
            return [weights]
        records, count = read(self._records), len(self._state_names)
        if self._is_by_field:
            records = records.reshape(self._members, -1, self._table.entries).swapaxes(1, 2).copy()
        rows = self._rows_in(records)
        state, previous, saved = rows[:count], rows[count], rows[count + 1 :]
        if buffer is self._rule_state:
            return state
        if buffer is self._previous:
            last_step = self._clocks()["steps"].astype(np.int32)[:, None, None]
            return [np.where(self._stamps_in(records, _MOVED_AT) == last_step, previous, weights)]
        if buffer is not self._saved_arrays:
            return [read(self._best_tables[0])]
        has_moved = self._stamps_in(records, _SAVED_IN) == self._bursts
        weights, *state = (np.where(has_moved, old, now) for old, now in zip(saved, [weights, *state], strict=True))
        return [weights, read(self._best_tables[1]) if self.monitored else weights, *state]

    def _on_host(self, packed: Callable[[], Floats], known_finite: bool = False) -> HostWeights:
        layers, table = super()._on_host(packed, known_finite), self._host_table.later()
        # A value of the table that is not finite shows in the penalties.
        is_finite = layers.are_finite and all_finite(self._queue.read(self._penalties))
        members = self._members
        return HostWeights(lambda: np.hstack([layers.values, table().reshape(members, -1)]), known_finite=is_finite)
