"""PyTorch, with a step captured in a CUDA graph on a GPU."""

from typing import Any

import torch
from torch.nn import functional

from benchmarks.updates import first_state, rule_of
from benchmarks.workloads import Array, Workload, in_weight_order, layers_of


class PyTorch:
    def __init__(
        self, workload: Workload, x: Array, y: Array, steps: int, on_cpu: bool, dtype: str, chunk: int | None
    ) -> None:
        self.name = "PyTorch" + ("" if dtype == "float32" else f" {dtype}")
        self._workload, self._steps, self._on_cpu = workload, steps, on_cpu
        self._dtype = getattr(torch, dtype)
        self._chunk = chunk or workload.rows
        device = "cpu" if on_cpu else "cuda"
        self._x, self._y = torch.from_numpy(x).to(device, self._dtype), torch.from_numpy(y).to(device)
        arrays = layers_of(workload.network())
        self._shapes = [array.shape for array in arrays]
        # One flat vector, so that the update is a few kernels in all rather than a few for each layer.
        self._weights = torch.cat([torch.from_numpy(array).ravel() for array in arrays]).to(device)
        self._state = first_state(torch, workload, self._weights)
        self._last_loss = torch.tensor(torch.inf, device=device)
        self._count = torch.tensor(0, device=device)
        self._graph: Any = None

    def _layers(self, flat: Any) -> list[Any]:
        parts = flat.split([torch.Size(shape).numel() for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _loss_and_gradient(self) -> tuple[Any, Any]:
        x, y = self._x, self._y
        if size := self._workload.batch_size:
            batch = (self._count % (len(x) // size)).view(1)
            x, y = (array.view(-1, size, array.shape[1]).index_select(0, batch)[0] for array in (x, y))
        terms = len(y) if self._workload.classifies else y.numel()
        # In float16 the deltas of a mean would underflow, and the gradient of a sum overflow.
        scale = 4096 if self._dtype == torch.float16 else 1
        activation = torch.relu if self._workload.activation == "relu" else torch.tanh
        measure = functional.cross_entropy if self._workload.classifies else functional.mse_loss
        layers = [part.requires_grad_() for part in self._layers(self._weights.to(self._dtype).detach())]
        total = 0.0
        for values, targets in zip(x.split(self._chunk), y.split(self._chunk), strict=True):
            for index in range(0, len(layers), 2):
                values = torch.addmm(layers[index + 1], activation(values) if index else values, layers[index])
            loss = measure(values.float(), targets, reduction="sum") * (scale / terms)
            loss.backward()
            total += loss.detach()
        return total, torch.cat([layer.grad.ravel() for layer in layers]).float() / scale

    def _step(self) -> None:
        loss, gradient = self._loss_and_gradient()
        self._count += 1
        rule, extra = rule_of(self._workload, self._count, loss > self._last_loss)
        moved = rule(torch, self._weights, gradient, *self._state, extra)
        torch._foreach_copy_([self._weights, *self._state, self._last_loss], [*moved, loss])

    def gradient(self) -> Array:
        return in_weight_order([part.cpu().numpy() for part in self._layers(self._loss_and_gradient()[1])])

    def _capture(self) -> None:
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            self._step()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._step()

    def run(self) -> None:
        if not self._on_cpu and self._graph is None:
            self._capture()
        for _ in range(self._steps):
            self._step() if self._on_cpu else self._graph.replay()
            if self._workload.lone:
                self._last_loss.item()
        if not self._on_cpu:
            torch.cuda.synchronize()
