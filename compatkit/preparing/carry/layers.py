"""Carries an `nn.Module` with its present weights and mode.

Each framework keeps a layer's settings under names of its own, so only a constructor call means
the same on both. A class of the user's is its library base, built so, and then given its class.
"""

from __future__ import annotations

import copy
import inspect
import sys
import warnings
from typing import Any

from ...core.syntax import package
from .steps import Refused, Steps, inside

_DERIVED = ("_flat_weights", "_flat_weight_refs")


def _nn() -> Any:
    return sys.modules["torch"].nn


def library_class(layer: Any) -> Any:
    """The class of torch's that a layer is, or that the user's class derives from."""
    base = next(kind for kind in type(layer).__mro__ if package(kind.__module__) == "torch")
    return _nn().Linear if base.__name__ == "NonDynamicallyQuantizableLinear" else base


def _settings(layer: Any) -> dict[str, Any]:
    """What the constructor was given, by parameter, as far as the layer still shows it."""
    nn, found = _nn(), {**vars(layer), **layer._buffers}
    if "bias" in layer._parameters:
        found["bias"] = layer.bias is not None or layer.weight is None
    for name, value in found.items():  # a single number that the constructor has repeated
        repeated = isinstance(layer, nn.modules.conv._ConvNd) or name == "normalized_shape"
        if repeated and isinstance(value, tuple) and len(set(value)) == 1:
            found[name] = value if name == "normalized_shape" and value[1:] else value[0]
    if isinstance(layer, nn.MultiheadAttention):
        found.update(bias=layer.in_proj_bias is not None, add_bias_kv=layer.bias_k is not None)
        found.update({key: None for key in ("kdim", "vdim") if found[key] == layer.embed_dim})
    elif isinstance(layer, (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)):
        attention, named = layer.self_attn, {nn.functional.gelu: "gelu"}
        found.update(
            d_model=attention.embed_dim,
            nhead=attention.num_heads,
            batch_first=attention.batch_first,
            dim_feedforward=layer.linear1.out_features,
            bias=layer.linear1.bias is not None,
            dropout=layer.dropout.p,
            layer_norm_eps=layer.norm1.eps,
            activation=named.get(layer.activation, layer.activation),
        )
    elif isinstance(layer, (nn.TransformerEncoder, nn.TransformerDecoder)):
        first = copy.deepcopy(layer.layers[0])
        found.update(encoder_layer=first, decoder_layer=first, norm=layer.norm)
    elif isinstance(layer, nn.Transformer):
        found.update(_settings(layer.encoder.layers[0]))
        found.update(num_encoder_layers=len(layer.encoder.layers))
        found.update(num_decoder_layers=len(layer.decoder.layers))
    elif isinstance(layer, nn.ParameterList):
        found["values"] = list(layer)
    elif isinstance(layer, nn.ParameterDict):
        found["parameters"] = list(layer.items())
    return found


def constructor_arguments(layer: Any) -> tuple[list[Any], dict[str, Any]]:
    """The positional and keyword arguments that make this layer's library class again.

    Defaults are left out, as Paddle's constructors lack some parameters and rename others.
    """
    nn, found = _nn(), _settings(layer)
    if isinstance(layer, nn.Flatten):  # by position, as Paddle has other names for the two
        return [layer.start_dim, layer.end_dim], {}
    recurrent = isinstance(layer, nn.RNNBase)  # their own signature is (*args, **kwargs)
    signature = inspect.signature((nn.RNNBase if recurrent else library_class(layer)).__init__)
    positional, keywords = [], {}
    for at, (name, parameter) in enumerate(
        [*signature.parameters.items()][2 if recurrent else 1 :]
    ):
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if variadic or name not in found or repr(found[name]) == repr(parameter.default):
            continue
        if parameter.default is parameter.empty or (at == 0 and name != "inplace"):
            positional.append(found[name])
        else:
            keywords[name] = found[name]
    if recurrent and found.get("nonlinearity", "tanh") != "tanh":
        keywords["nonlinearity"] = found["nonlinearity"]
    return positional, keywords


def _weights(layer: Any) -> dict[str, Any]:
    return {**layer._parameters, **layer._buffers}


def mismatch(layer: Any, fresh: Any) -> str | None:
    """The first thing that a constructor put into `fresh` and that `layer` has otherwise."""
    for name in sorted(vars(fresh).keys() - vars(_nn().Module()).keys() - set(_DERIVED)):
        if repr(vars(layer).get(name, layer._modules.get(name))) != repr(vars(fresh)[name]):
            return str(name)
    for name, weight in _weights(fresh).items():
        if getattr(_weights(layer).get(name), "shape", None) != getattr(weight, "shape", None):
            return name
    return next((name for name in fresh._modules if name not in layer._modules), None)


def _check_hooks(layer: Any) -> None:
    for name in vars(_nn().Module()):
        if name.endswith("_hooks") and getattr(layer, name, None):
            raise Refused(
                f"a {type(layer).__name__} has {name[1:].replace('_', ' ')} (lazy layers, "
                "weight_norm and pruning use them too). Add them in the compared code instead"
            )


def _load(steps: Steps, layer: Any, name: str, key: str) -> None:
    """Writes the step that gives the layer in the variable `name` its weight `key`."""
    weight = _weights(layer)[key]
    steps.made_by(weight, layer)
    if tied := steps.expression_for(weight):
        steps.add(name, f"_Rebuild.replace({name}, {key!r}, {tied})")
        return
    if weight._backward_hooks:
        raise Refused(f"its {key} has a hook. Add that in the compared code instead")
    data = steps.text(weight.detach().clone())
    steps.add(name, f"_Rebuild.load({name}, {key!r}, {data}, {weight.requires_grad})")
    steps.remember(weight, f"_Rebuild.part({name}, {key!r})")


def _complete(steps: Steps, layer: Any, name: str, fresh: Any) -> None:
    """Gives the variable `name`, which is like the new layer `fresh`, all else that `layer` has."""
    steps.set_attribute(name, "training", str(layer.training))
    made = _weights(fresh)
    for key, weight in made.items():
        if weight is not None and weight is not _weights(layer)[key]:
            _load(steps, layer, name, key)
    for key, child in layer._modules.items():
        fresh_child = fresh._modules.get(key)
        with inside(f"its {key}"):
            if fresh_child is None:
                steps.set_attribute(name, key, steps.text(child))
            elif fresh_child is not child:
                steps.made_by(child, layer)
                part = _sublayer(steps, child, f"_Rebuild.part({name}, {key!r})", fresh_child)
                steps.add(name, f"_Rebuild.replace({name}, {key!r}, {part})")
    for key, value in {**vars(layer), **_weights(layer)}.items():
        if key in vars(fresh) or key in made:
            continue
        with inside(f"its {key}"):
            text = steps.text(value)
        if key in layer._buffers:
            is_persistent = key not in layer._non_persistent_buffers_set
            steps.add(name, f"{name}.register_buffer({key!r}, {text}, {is_persistent})")
        else:
            steps.set_attribute(name, key, text)


def _sublayer(steps: Steps, child: Any, expression: str, fresh: Any) -> str:
    """Writes a layer that a constructor made. It stays each framework's own, unless it changed."""
    if type(fresh) is not type(child) or steps.expression_for(child) or mismatch(child, fresh):
        return steps.text(child)
    _check_hooks(child)
    name = steps.make(child, expression)
    _complete(steps, child, name, fresh)
    return name


def carry_layer(steps: Steps, layer: Any) -> str:
    """Writes a layer with all that it holds, and returns its variable."""
    base, title = library_class(layer), type(layer).__name__
    _check_hooks(layer)
    if not base.__module__.startswith("torch.nn.modules."):
        raise Refused(f"a {title} is not a plain torch.nn layer; make it in the compared code")
    advice = "so it cannot be rebuilt. Make it in the compared code"
    try:
        positional, keywords = constructor_arguments(layer)
        with sys.modules["torch"].random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            fresh = base(*positional, **keywords)
    except Exception as error:
        raise Refused(f"a {title} does not show its arguments ({error}), {advice}") from None
    if changed := mismatch(layer, fresh):
        raise Refused(f"the {changed} of a {title} is not what its constructor makes, {advice}")
    texts = [steps.text(each) for each in positional]
    texts += [f"{key}={steps.text(each)}" for key, each in keywords.items()]
    name = steps.make(layer, f"{steps.text(base)}({', '.join(texts)})", "layer")
    _complete(steps, layer, name, fresh)
    if package(type(layer).__module__) != "torch":
        steps.set_attribute(name, "__class__", steps.text(type(layer)))
    return name
