"""A `cuda:0` for a machine that has none, so that every CUDA branch runs in CI.

A `CudaTensor` tells torch that it is on the GPU, so CUDA's autocast rules apply, and keeps its
numbers in a CPU tensor. Like a real one it refuses to mix with CPU tensors or to become an array,
and the device has a capacity. It does not cover CUDA's kernels, streams, caching allocator, NCCL,
or a mix of devices in the backward pass. It leans on torch's internals, and runs on Linux only.
"""

import ctypes
import weakref
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import accelerate.state
import torch
import transformers.modeling_utils  # noqa: F401  (it must find no CUDA as it is imported)
from torch.nn import functional
from torch.utils import checkpoint
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
GIB = 2**30
# CUDA takes an index, or the source of a copy, from the CPU.
TAKE_CPU_TENSORS = {aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class CudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, numbers):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            numbers.shape,
            numbers.stride(),
            numbers.storage_offset(),
            dtype=numbers.dtype,
            device=CUDA,
            dispatch_device=True,
        )
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return Gpu.current.__torch_dispatch__(operator, types, args, kwargs)

    def __repr__(self):
        return f"CudaTensor({self.numbers!r})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return (
            torch.nn.Parameter(copy, self.requires_grad)
            if isinstance(self, torch.nn.Parameter)
            else copy
        )

    def __reduce_ex__(self, protocol):
        return self.numbers.__reduce_ex__(protocol)

    @property
    def data(self):
        return super().data

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.numbers = other.numbers

    def numpy(self, **_):
        raise TypeError("a cuda:0 tensor cannot become an array; call .cpu() first")

    def tolist(self):
        return self.numbers.tolist()

    # safetensors reads these to find tensors that share memory.
    def untyped_storage(self):
        return self.numbers.untyped_storage()

    def data_ptr(self):
        return self.numbers.data_ptr()


class Gpu(TorchDispatchMode):
    """Runs each operator, and counts the bytes of the tensors that are alive on the device."""

    current = None

    def __init__(self, capacity, compute):
        super().__init__()
        self.capacity, self.allocated, self.peak = capacity, 0, 0
        self.backing = torch.device("cpu" if compute else "meta")
        self.operators = set()  # all that have run on the device
        self.in_autograd = False
        self._storages = set()

    @property
    def hidden(self):
        """The autograd engine would ask for CUDA's streams, so it is shown the backing device.

        A checkpointed layer is recomputed with gradients enabled, and sees CUDA as it first did.
        """
        recomputing = torch._C._current_graph_task_id() != -1 and torch.is_grad_enabled()
        return self.in_autograd and not recomputing

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.prim.device.default:
            return self.backing if self.hidden else CUDA
        on_gpu, on_cpu = [], []
        inputs = _unwrap(args, on_gpu, on_cpu)
        options = {name: _unwrap(value, on_gpu, on_cpu) for name, value in (kwargs or {}).items()}
        target = options.get("device")
        to_gpu = self.hidden or (target.type == "cuda" if target else bool(on_gpu))
        if operator is aten._local_scalar_dense.default and inputs[0].is_meta:
            return 0  # without `compute` there is no number to read
        if not to_gpu:
            return operator(*inputs, **options)
        if on_gpu and on_cpu and not self.hidden:
            indexes_gpu = operator.overloadpacket in TAKE_CPU_TENSORS and args[0] is on_gpu[0]
            if not indexes_gpu and operator is not aten.copy_.default:
                raise RuntimeError(f"{operator} expected one device, but found cuda:0 and cpu")
        if target:
            options["device"] = self.backing
        self.operators.add(operator.overloadpacket)
        result = _as_cuda_would(operator, inputs, options)
        if torch.Tag.inplace_view in operator.tags:
            return return_and_correct_aliasing(operator, args, kwargs or {}, self._wrap(result))
        if inputs and result is inputs[0] and operator._schema.is_mutable:
            return args[0]
        return kwargs["out"] if "out" in options else self._wrap(result)

    def _wrap(self, result):
        if isinstance(result, list | tuple):
            return type(result)([self._wrap(each) for each in result])
        if not isinstance(result, torch.Tensor):
            return result
        storage = result.untyped_storage()
        if (key := storage._cdata) not in self._storages:
            size = storage.nbytes()
            if self.allocated + size > self.capacity:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
            self._storages.add(key)
            self.allocated += size
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._free, key, size)
        return CudaTensor(result)

    def _free(self, key, size):
        self._storages.remove(key)
        self.allocated -= size


def _unwrap(value, on_gpu, on_cpu):
    """`value` with its numbers in place of each CudaTensor; the lists collect its tensors."""
    if isinstance(value, list | tuple):
        return [_unwrap(each, on_gpu, on_cpu) for each in value]
    if isinstance(value, CudaTensor):
        on_gpu.append(value)
        return value.numbers
    if isinstance(value, torch.Tensor) and value.ndim:  # a scalar may stay on the CPU
        on_cpu.append(value)
    return value


def _as_cuda_would(operator, inputs, options):
    """Where CUDA's kernels take other types than the CPU's do."""
    family = operator.overloadpacket
    if family in (aten._softmax, aten._log_softmax) and inputs[2]:
        return operator(inputs[0].float(), inputs[1], False)  # half in, float out
    if family in (aten._softmax_backward_data, aten._log_softmax_backward_data):
        gradient, output, dim, input_dtype = inputs
        return operator(gradient, output, dim, gradient.dtype).to(input_dtype)
    if family is aten.native_layer_norm:
        values, _, weight = inputs[:3]
        if weight is not None and weight.dtype != values.dtype:
            raise RuntimeError(f"layer_norm expected {values.dtype}, but found {weight.dtype}")
    return operator(*inputs, **options)


class _FusedAttention(torch.autograd.Function):
    """Holds what CUDA's fused kernels hold, which is no matrix of scores. It computes nothing."""

    @staticmethod
    def forward(context, query, key, value, mask):
        output = query.new_empty(*query.shape[:-1], value.shape[-1])
        log_sum_exp = query.new_empty(query.shape[:-1], dtype=torch.float32)
        bias = None if mask is None else mask.to(query.dtype)
        context.save_for_backward(query, key, value, output, log_sum_exp, bias)
        return output

    @staticmethod
    def backward(context, _):
        return *map(torch.empty_like, context.saved_tensors[:3]), None


def _fused_attention(query, key, value, attn_mask=None, *_, **__):
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else query.dtype
    return _FusedAttention.apply(query.to(dtype), key.to(dtype), value.to(dtype), attn_mask)


@contextmanager
def simulated_cuda(capacity=80 * GIB, compute=True):
    """Yield the `Gpu`. Without `compute` its tensors hold no numbers, and only memory is real."""
    gpu = Gpu.current = Gpu(capacity, compute)
    with ExitStack() as stack:
        for owner, replacements in _stand_ins(gpu):
            stack.enter_context(patch.multiple(owner, **replacements))
        if not compute:
            stack.enter_context(
                patch.object(functional, "scaled_dot_product_attention", _fused_attention)
            )
        # Its check compares devices, and the autograd engine is shown another.
        unchecked = {"default": lambda tensor: None}
        stack.enter_context(patch.dict(checkpoint._allowed_determinism_checks_to_fns, unchecked))
        stack.enter_context(_cuda_device_guard())
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        # Module.to must replace a parameter's class, and torch.tensor() must build on the CPU.
        for switch in (
            torch.__future__.set_swap_module_params_on_conversion,
            torch._C._set_only_lift_cpu_tensors,
        ):
            switch(True)
            stack.callback(switch, False)
        with gpu:
            yield gpu


def _stand_ins(gpu):
    run_backward, move = torch.autograd._engine_run_backward, torch.Tensor.to

    def backward(*args, **kwargs):
        with patch.object(gpu, "in_autograd", True):
            return run_backward(*args, **kwargs)

    def to(tensor, *args, **kwargs):
        # The borrowed device guard would say that the current GPU is the CPU.
        def numbered(value):
            return CUDA if isinstance(value, str | torch.device) and str(value) == "cuda" else value

        return move(tensor, *map(numbered, args), **{k: numbered(v) for k, v in kwargs.items()})

    def new_tensor(tensor, data, dtype=None, device=None):
        return torch.tensor(data, dtype=dtype or tensor.dtype).to(device or tensor.device)

    def returning(value):
        return lambda *_, **__: value

    def properties(*_):
        return SimpleNamespace(name="simulated GPU", total_memory=gpu.capacity)

    idle = ("_lazy_init", "set_device", "synchronize", "empty_cache")
    idle += ("manual_seed", "manual_seed_all")
    cuda = {
        **dict.fromkeys(idle, returning(None)),
        "is_available": returning(True),
        "is_bf16_supported": returning(True),
        "is_current_stream_capturing": returning(False),
        "device_count": returning(1),
        "current_device": returning(0),
        "get_device_capability": returning((9, 0)),
        "get_device_properties": properties,
        "memory_allocated": lambda *_: gpu.allocated,
        "max_memory_allocated": lambda *_: gpu.peak,
        "reset_peak_memory_stats": lambda *_: setattr(gpu, "peak", gpu.allocated),
    }
    accelerator = {
        "is_available": returning(True),
        "current_accelerator": returning(torch.device("cuda")),
        "current_device_index": returning(0),
        "set_device_index": returning(None),
        "current_stream": returning(SimpleNamespace(is_capturing=returning(False))),
    }
    return [
        (torch.cuda, cuda),
        (torch.accelerator, accelerator),
        (torch.autograd, {"_engine_run_backward": backward}),
        (torch.Tensor, {"to": to, "new_tensor": new_tensor, "pin_memory": torch.Tensor.clone}),
        (accelerate.state, {"check_cuda_p2p_ib_support": returning(True)}),
    ]


@contextmanager
def _cuda_device_guard():
    """torch's C++ wants a guard for each type of device, and the CPU's does nothing."""
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libc10.so"))
    # c10::impl::device_guard_impl_registry, indexed by c10::DeviceType.
    registry = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    cpu_guard, cuda_guard = registry
    registry[1] = cpu_guard
    try:
        yield
    finally:
        registry[1] = cuda_guard
