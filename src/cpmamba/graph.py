"""Run a traceable function of tensors in ONNX Runtime, whose operations cost far less to start."""

import io
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

Function = Callable[[dict[str, Tensor]], dict[str, Tensor]]

_CHUNK_VALUES = 1 << 18  # of all inputs: as many samples at once as stay in the cache


class Traceable(nn.Module):
    """A function from named tensors to named tensors, in the form that exporters take."""

    def __init__(self, function: Function, names: list[str], weights: nn.Module | None) -> None:
        super().__init__()
        self.function, self.names, self.weights = function, names, weights

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(dict(zip(self.names, inputs, strict=True))).values())


def open_session(model: bytes | str, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Graph:
    """`function`, with `weights` frozen in. Only the first axis of each input may change."""

    def __init__(
        self, function: Function, example: Mapping[str, Tensor], weights: nn.Module | None = None
    ) -> None:
        model = io.BytesIO()
        with torch.inference_mode(False), torch.no_grad(), warnings.catch_warnings():
            # This is the older of PyTorch's exporters: it takes a tenth of the time.
            warnings.simplefilter("ignore")
            inputs = {name: value[:1].clone() for name, value in example.items()}
            self._outputs = list(function(inputs))
            torch.onnx.export(
                Traceable(function, list(inputs), weights).eval(),
                tuple(inputs.values()),
                model,  # type: ignore[arg-type]
                dynamo=False,
                input_names=list(inputs),
                output_names=[f"new_{name}" for name in self._outputs],
                dynamic_axes={name: {0: "sample"} for name in inputs},
            )
        self._session = open_session(model.getvalue())
        self._inputs = [entry.name for entry in self._session.get_inputs()]  # the used ones
        self._chunk = max(1, _CHUNK_VALUES // sum(value.numel() for value in inputs.values()))

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        feed = {name: inputs[name].numpy() for name in self._inputs}
        samples = len(feed[self._inputs[0]])
        outputs = self._session.run(None, feed) if samples <= self._chunk else self._in_chunks(feed)
        return dict(zip(self._outputs, map(torch.from_numpy, outputs), strict=True))

    def _in_chunks(self, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        """One sample is too small to share between threads, so each takes whole chunks."""
        samples = len(feed[self._inputs[0]])

        def run(start: int) -> list[np.ndarray]:
            chunk = {name: value[start : start + self._chunk] for name, value in feed.items()}
            return self._session.run(None, chunk)

        def store(start: int, parts: list[np.ndarray]) -> None:
            for output, part in zip(outputs, parts, strict=True):
                output[start : start + self._chunk] = part

        first = run(0)
        outputs = [np.empty((samples, *part.shape[1:]), part.dtype) for part in first]
        store(0, first)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            starts = range(self._chunk, samples, self._chunk)
            list(pool.map(lambda start: store(start, run(start)), starts))
        return outputs
