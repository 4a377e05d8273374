"""JAX with `jit`, and `lax.scan` over the steps."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import encogpy as eg
from benchmarks.updates import first_state, rule_of
from benchmarks.workloads import Array, Workload, in_weight_order, layers_of

# Otherwise float32 products on a GPU would be rounded to TF32.
jax.config.update("jax_default_matmul_precision", "highest")


class Jax:
    def __init__(
        self, workload: Workload, x: Array, y: Array, steps: int, on_cpu: bool, dtype: str, chunk: int | None
    ) -> None:
        self.name = "JAX" + (" in chunks" if chunk else "") + ("" if dtype == "float32" else f" {dtype}")
        self._workload = workload
        self._dtype = jnp.dtype(dtype)
        self._chunk = chunk
        device = jax.devices("cpu" if on_cpu else "gpu")[0]
        # That of the weights and the loss.
        self._real = np.float64 if dtype == "float64" else np.float32

        def run(carry: Any, x: Any, y: Any) -> Any:
            return jax.lax.scan(lambda carry, _: (self._step(carry, x, y), None), carry, length=steps)[0]

        self._calls = steps if workload.lone else 1
        with self._in_precision():
            self._data = jax.device_put((x.astype(self._dtype), y.astype(self._real)), device)
            self._carry = jax.device_put(self._start(), device)
            jitted = jax.jit(self._step if workload.lone else run, donate_argnums=0)
            self._run = jitted.lower(self._carry, *self._data).compile()

    def _in_precision(self) -> Any:
        return jax.enable_x64(self._real == np.float64)

    def _start(self, net: eg.FlatNetwork | None = None) -> Any:
        weights = layers_of(net or self._workload.network(), self._real)
        return weights, [first_state(np, self._workload, array) for array in weights], self._real(np.inf), np.int32(0)

    def _checked_weights(self) -> list[Any]:
        return self._carry[0]

    def _summed_loss(self, weights: list[Any], x: Any, y: Any, key: Any) -> Any:
        activation = jax.nn.relu if self._workload.activation == "relu" else jnp.tanh
        for index in range(0, len(weights), 2):
            x = activation(x) if index else x
            if index and key is not None:
                kept = 1 - self._workload.dropout
                x = x * jax.random.bernoulli(jax.random.fold_in(key, index), kept, x.shape) / kept
            x = x @ weights[index].astype(self._dtype) + weights[index + 1].astype(self._dtype)
        x = x.astype(self._real)
        return -jnp.sum(y * jax.nn.log_softmax(x)) if self._workload.classifies else jnp.sum((x - y) ** 2)

    def _loss_and_gradient(self, weights: list[Any], x: Any, y: Any, count: Any, key: Any = None) -> Any:
        if size := self._workload.batch_size:
            x, y = (jax.lax.dynamic_slice_in_dim(array, count * size % len(x), size) for array in (x, y))
        terms = len(y) if self._workload.classifies else y.size
        # In float16 the deltas of a mean would underflow, and the gradient of a sum overflow.
        scale = 4096 if self._dtype == jnp.float16 else 1
        both = jax.value_and_grad(lambda *arguments: self._summed_loss(*arguments, key) * (scale / terms))
        whole = len(x) // self._chunk * self._chunk if self._chunk else 0
        total = both(weights, x[whole:], y[whole:])
        if whole:
            chunks = tuple(array[:whole].reshape(-1, self._chunk, array.shape[1]) for array in (x, y))
            total, _ = jax.lax.scan(
                lambda sums, rows: (jax.tree.map(jnp.add, sums, both(weights, *rows)), None), total, chunks
            )
        return jax.tree.map(lambda value: value / scale, total)

    def _step(self, carry: Any, x: Any, y: Any) -> Any:
        weights, state, last_loss, count = carry
        # The generator "rbg" is faster than the default one.
        key = jax.random.key(count, impl="rbg") if self._workload.dropout else None
        loss, gradient = self._loss_and_gradient(weights, x, y, count, key)
        rule, extra = rule_of(self._workload, count + 1, loss > last_loss)
        moved = [rule(jnp, w, g, *s, extra) for w, g, s in zip(weights, gradient, state, strict=True)]
        return [parts[0] for parts in moved], [parts[1:] for parts in moved], loss, count + 1

    def gradient(self) -> Array:
        with self._in_precision():
            _, gradient = jax.jit(self._loss_and_gradient)(self._checked_weights(), *self._data, 0)
        return in_weight_order([np.asarray(part) for part in gradient])

    def run(self) -> None:
        with self._in_precision():
            for _ in range(self._calls):
                self._carry = self._run(self._carry, *self._data)
                np.asarray(self._carry[2])  # the loss
        jax.block_until_ready(self._carry)


class JaxEnsemble(Jax):
    """Many networks by `vmap` or, `in_turn`, by `lax.map`, which keeps each in a CPU's cache."""

    def __init__(
        self, workload: Workload, x: Array, y: Array, steps: int, on_cpu: bool, dtype: str, in_turn: bool
    ) -> None:
        self._in_turn = in_turn
        super().__init__(workload, x, y, steps, on_cpu, dtype, None)
        self.name += " by map" if in_turn else " by vmap"

    def _start(self, net: eg.FlatNetwork | None = None) -> Any:
        return jax.tree.map(lambda *arrays: np.stack(arrays), *map(super()._start, self._workload.networks()))

    def _checked_weights(self) -> list[Any]:
        return [array[-1] for array in self._carry[0]]

    def _step(self, carry: Any, x: Any, y: Any) -> Any:
        step = partial(super()._step, x=x, y=y)
        return jax.lax.map(step, carry) if self._in_turn else jax.vmap(step)(carry)
