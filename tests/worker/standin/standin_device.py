"""A test double for a GPU: a real torch device whose memory and kernels are the CPU's.

Like CUDA it refuses CPU operands and `.numpy()`, and answers no more after a bad index. It says
nothing about what a GPU computes.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

__name__ = "torch.standin_device"  # so that a worker takes these frames for the framework's
aten = torch.ops.aten
CPU = torch.device("cpu")
CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
MIXES_DEVICES = ("copy_", "_to_copy", "index", "index_put_", "_index_put_impl_")
kept = []  # memory is never freed
asserted = []


def is_ours(value):
    return isinstance(value, torch.Tensor) and value.device.type == "gpu"


def alias(tensor, source):
    """Points `tensor` at the memory of `source`, which is on the other device."""
    memory = source.untyped_storage()
    kept.append(memory)
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), tensor.device, memory.nbytes()
    )
    layout = source.storage_offset(), source.shape, source.stride()
    aten.set_.source_Storage_storage_offset.redispatch(CPU_KERNEL, tensor, storage, *layout)
    torch._C._set_conj(tensor, source.is_conj())
    return tensor


def upload(tensor):
    return alias(torch._C._acc.create_empty_tensor((0,), tensor.dtype), tensor)


def synchronize():
    if asserted:
        raise RuntimeError("CUDA error: device-side assert triggered")


def kernel(op, *args, **kwargs):
    with torch._C.DisableTorchFunction():
        synchronize()
        return run(op, args, kwargs)


def run(op, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    if op._opname not in MIXES_DEVICES and any(each.is_cpu and each.ndim for each in tensors):
        raise RuntimeError("Expected all tensors to be on the same device")
    originals = {}

    def lower(value):
        if isinstance(value, torch.device):
            return CPU
        if not isinstance(value, torch.Tensor):
            return value
        lowered = value
        if is_ours(value):
            lowered = aten.empty([0], dtype=value.dtype, device=CPU)
            lowered = alias(lowered, value) if value.numel() else lowered.resize_(value.shape)
        originals[id(lowered)] = value
        return lowered

    def lift(tensor):
        original = originals.get(id(tensor))
        if original is None:
            return tensor if kwargs.get("device") == CPU else upload(tensor)
        return original if original.shape == tensor.shape else alias(original, tensor)

    lowered_args, lowered_kwargs = tree_map(lower, (args, kwargs))
    try:
        result = op(*lowered_args, **lowered_kwargs)
    except IndexError as error:
        if "out of bounds" not in str(error):
            raise
        asserted.append(error)
        synchronize()
    return tree_map_only(torch.Tensor, lift, result)


def resize(tensor, size, **options):
    with torch._C.DisableTorchFunction():
        return alias(tensor, aten.empty(size, dtype=tensor.dtype, device=CPU))


def lstm_cell(input_gates, hidden_gates, cell, input_bias=None, hidden_bias=None):
    gates = input_gates + hidden_gates + (0 if input_bias is None else input_bias + hidden_bias)
    enter, forget, new, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell, gates


def install(torch_device):
    _setup_privateuseone_for_python_backend("gpu")
    torch.autograd.set_multithreading_enabled(False)
    everything, ops = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    kept.extend([everything, ops])
    everything.fallback(kernel, "PrivateUse1")

    def register(op, function):
        ops.impl(op, lambda *args, **kwargs: function(op, *args, **kwargs), "PrivateUse1")

    for name in ("copy_", "_to_copy", "convolution", "convolution_backward", "mse_loss"):
        register(getattr(aten, name).default, kernel)
    for op in (aten.as_strided, aten.view, aten._reshape_alias, aten.unfold, aten.view_as_real):
        register(op.default, lambda op, *args, **kwargs: op.redispatch(CPU_KERNEL, *args, **kwargs))
    ops.impl("resize_", resize, "PrivateUse1")
    ops.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradPrivateUse1")

    torch.__version__ = type(torch.__version__)(f"{torch.__version__}.standin")
    torch.backends.cuda.is_built = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.synchronize = synchronize
    torch.cuda.init = torch.cuda.set_device = lambda *args: None
    torch_device.KIND = "gpu"
    torch_device.Generator = lambda device: torch._C.Generator()
