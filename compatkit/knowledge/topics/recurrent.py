"""Recurrent layers and their cells, on Paddle's kernels, with torch's names and shapes."""

import itertools
from typing import Any

import paddle
from paddle import Tensor

from . import remedy
from .wrappers import each_tensor


class RecurrentCell(paddle.nn.Layer):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *rest: Any, **named: Any
    ) -> None:
        self.biased, is_simple = bias, isinstance(self, paddle.nn.SimpleRNNCell)
        named.update(zip(["nonlinearity"] * is_simple + ["device", "dtype"], rest))
        super().__init__(input_size, hidden_size, *[named.pop("nonlinearity", "tanh")] * is_simple)
        self.to(**named)

    def create_parameter(self, *args: Any, is_bias: bool = False, **kwargs: Any) -> Any:
        return super().create_parameter(*args, **kwargs) if self.biased or not is_bias else None

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim == 2:
            return super().forward(input, hx)[1]
        state = super().forward(*each_tensor(lambda t: t[None], (input, hx)))[1]
        return each_tensor(lambda t: t[0], state)


@remedy("nn.RNNCell", kind="intended", always=True)
class RNNCell(RecurrentCell, paddle.nn.SimpleRNNCell):
    """Paddle's cell returns its output beside the new state; torch's returns the state alone."""


@remedy("nn.GRUCell", kind="intended", always=True)
class GRUCell(RecurrentCell, paddle.nn.GRUCell):
    """Paddle's cell returns its output beside the new state; torch's returns the state alone."""


@remedy("nn.LSTMCell", kind="intended", always=True)
class LSTMCell(RecurrentCell, paddle.nn.LSTMCell):
    """Paddle's cell returns its output beside the new state; torch's returns the state alone."""


class Recurrent(paddle.nn.Layer):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
        **more: Any,
    ) -> None:
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        more.update({"proj_size": proj_size} if proj_size else {})
        direction = "bidirect" if bidirectional else "forward"
        super().__init__(input_size, hidden_size, num_layers, direction, True, dropout, **more)
        self.to(device, dtype)

    def __bool__(self) -> bool:
        return True

    def flatten_parameters(self) -> None:
        """Paddle's constructor ends with this, which puts torch's weights in place of its cells."""
        if not self._sub_layers:
            return
        rows, width = self.weight_ih_l0.shape[0], self.proj_size or self.hidden_size
        start = paddle.nn.initializer.Uniform(-(self.hidden_size**-0.5), self.hidden_size**-0.5)
        self._sub_layers.clear()
        self._parameters.clear()
        for layer, way in itertools.product(
            range(self.num_layers), ["", "_reverse"][: self.num_directions]
        ):
            columns = width * self.num_directions if layer else self.input_size
            shapes = dict(weight_ih=[rows, columns], weight_hh=[rows, width])
            shapes.update(dict(bias_ih=[rows], bias_hh=[rows]) if self.bias else {})
            shapes.update(dict(weight_hr=[width, self.hidden_size]) if self.proj_size else {})
            for name, shape in shapes.items():
                setattr(
                    self,
                    f"{name}_l{layer}{way}",
                    self.create_parameter(shape, default_initializer=start),
                )
        self.names = list(self._parameters)
        self.__setstate__({})

    def __getstate__(self) -> Any:
        return {**vars(self), "_dropout_state": None, "_all_weights": []}

    def __setstate__(self, state: Any) -> None:
        # This scratch space can be neither saved nor moved by `to`.
        self.__dict__.update(state)
        self.__dict__["_dropout_state"] = self.create_variable(dtype="uint8")

    def run(self, input: Tensor, hx: Any, lengths: Any = None) -> Any:
        weights = [getattr(self, name) for name in self.names if name.startswith("weight")]
        biases = [getattr(self, name) for name in self.names if name.startswith("bias")]
        zeros = (paddle.zeros([len(w)], w.dtype, requires_grad=True) for w in weights)
        self._all_weights = weights + (biases or list(zeros))
        return super().forward(input, [hx] if paddle.is_tensor(hx) else hx, lengths)

    def forward(self, input: Any, hx: Any = None) -> Any:
        if hasattr(input, "batch_sizes"):
            steps, lengths = input.padded()
            output, state = self.run(steps, hx, lengths.astype("int32"))
            return input._replace(data=input.packed(output)), state
        if input.ndim == 2:
            batched = each_tensor(lambda t: t[:, None], (input, hx))
            return each_tensor(lambda t: t[:, 0], self.run(*batched))
        output, state = self.run(input.swapaxes(0, 1) if self.batch_first else input, hx)
        return output.swapaxes(0, 1) if self.batch_first else output, state


@remedy("nn.RNN", kind="intended")
class RNN(Recurrent, paddle.nn.SimpleRNN):
    """Paddle's SimpleRNN needs a batch, takes it first, and lists each weight twice."""

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        activation = args[3] if len(args) > 3 else nonlinearity
        super().__init__(*args[:3], *args[4:], activation=activation, **kwargs)


@remedy("nn.GRU", kind="intended")
class GRU(Recurrent, paddle.nn.GRU):
    """Paddle's GRU needs a batch, takes it first, and lists each weight twice."""


@remedy("nn.LSTM", kind="intended")
class LSTM(Recurrent, paddle.nn.LSTM):
    """Paddle's LSTM needs a batch, takes it first, lists each weight twice, and misnames them under
    `proj_size`."""

    def run(self, input: Tensor, hx: Any, lengths: Any = None) -> Any:
        if not self.proj_size:
            return super().run(input, hx, lengths)
        assert lengths is None, "a packed sequence cannot have a projection"
        count = self.num_layers * self.num_directions
        sizes = ([count, input.shape[1], size] for size in (self.proj_size, self.hidden_size))
        states = list(zip(*(hx or [paddle.zeros(size, input.dtype) for size in sizes])))
        weights, each = self.parameters(), 5 if self.bias else 3
        for layer in range(self.num_layers):
            steps = paddle.nn.functional.dropout(
                input, self.dropout, training=self.training and layer > 0
            )
            outputs = []
            for way, order in enumerate([1, -1][: self.num_directions]):
                at = layer * self.num_directions + way
                (h, c), hs = states[at], []
                ih, hh, *biases, hr = weights[at * each : (at + 1) * each]
                for step in sum(biases, steps @ ih.T).unbind()[::order]:
                    i, f, g, o = (step + h @ hh.T).chunk(4, -1)
                    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                    hs.append(h := o.sigmoid() * c.tanh() @ hr.T)
                states[at] = h, c
                outputs.append(paddle.stack(hs[::order]))
            input = paddle.concat(outputs, -1)
        return input, tuple(paddle.stack(part) for part in zip(*states))
