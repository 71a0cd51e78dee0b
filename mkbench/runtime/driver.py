"""Loads cubins through CuPy, and launches them through the driver.

CuPy's own launch has no attributes, so it offers neither PDL nor clusters, and it shrinks an
oversized cooperative grid with only a warning.
"""

import os
import struct
from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cupy
import torch
from cuda.bindings import driver as cu

from mkbench.errors import BadInput
from mkbench.runtime.binding import Action
from mkbench.runtime.cubin import Cubin
from mkbench.spec.gpu import Gpu, as_older, peak_gb_per_s
from mkbench.spec.steps import Launch, dimensions

ARCH_VARIABLE = "MKBENCH_ARCH"
PORTABLE_CLUSTER = 8
_EMPTY_PTX = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\0"


def checked(result: tuple[Any, ...]) -> Any:
    if result[0] != cu.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the driver reports {result[0].name}")
    return result[1] if len(result) > 1 else None


def describe_gpu() -> Gpu:
    """Describes the current card, as the architecture that MKBENCH_ARCH names if that is set."""
    gpu, arch = _as_it_is(), os.environ.get(ARCH_VARIABLE)
    try:
        return as_older(gpu, arch) if arch else gpu
    except ValueError as error:
        raise BadInput(f"{ARCH_VARIABLE}: {error}") from None


def _as_it_is() -> Gpu:
    device = checked(cu.cuDeviceGet(torch.cuda.current_device()))

    def attribute(name: str) -> int:
        which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(cu.cuDeviceGetAttribute(which, device)))

    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    shared_per_block = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    memory = attribute("MEMORY_CLOCK_RATE"), attribute("GLOBAL_MEMORY_BUS_WIDTH")
    return Gpu(
        name=torch.cuda.get_device_name(),
        arch=f"sm_{major}{minor}{'a' if major >= 9 else ''}",
        sms=attribute("MULTIPROCESSOR_COUNT"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        shared_per_sm=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        shared_per_block=shared_per_block,
        threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        registers_per_sm=attribute("MAX_REGISTERS_PER_MULTIPROCESSOR"),
        shared_reserved=attribute("RESERVED_SHARED_MEMORY_PER_BLOCK"),
        sm_mhz=attribute("CLOCK_RATE") // 1000 or Gpu.sm_mhz,
        dram_gb_per_s=peak_gb_per_s(10 * major + minor, *memory),
        cluster_counts=_cluster_counts(shared_per_block) if attribute("CLUSTER_LAUNCH") else (),
    )


def _cluster_counts(shared_bytes: int) -> tuple[int, ...]:
    """Asks the driver how many clusters of each size fit, for a block that fills an SM."""
    if not int(checked(cu.cuCtxGetCurrent())):
        torch.cuda.synchronize()  # makes the context current
    status, module = cu.cuModuleLoadData(_EMPTY_PTX)
    if status != cu.CUresult.CUDA_SUCCESS:  # a container may lack the driver's PTX compiler
        return ()
    function = checked(cu.cuModuleGetFunction(module, b"empty"))
    most_shared = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(cu.cuFuncSetAttribute(function, most_shared, shared_bytes))
    counts = []
    for size in range(2, PORTABLE_CLUSTER + 1):
        config = config_of(Launch("", "", size, 32, shared_bytes=shared_bytes, cluster=size), 0)
        counts.append(int(checked(cu.cuOccupancyMaxActiveClusters(function, config))))
    checked(cu.cuModuleUnload(module))
    return tuple(counts)


class _Prepared(NamedTuple):
    """What is the same for all of a step's launches on one stream."""

    config: Any
    function: Any
    table: struct.Struct  # of the arguments' addresses
    offsets: list[int]  # of the arguments, from the table's start


class Modules:
    """The loaded kernels. A launcher keeps to the stream that was current when it was made."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._index = gpu, torch.cuda.current_device()
        self.memory = torch.device("cuda", self._index)
        # CuPy's module and kernel, and the driver's function.
        self._kernels: dict[tuple[str, str], tuple[Any, Any, Any]] = {}
        # By the stream and the cubin's hash.
        self._prepared = WeakKeyDictionary[Launch, dict[tuple[int, str], _Prepared]]()

    def launcher(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> Action:
        key, known = (self.stream_handle(), cubin.sha256), self._prepared.get(launch, {})
        config, function, table, offsets = known.get(key) or self._prepare(launch, cubin, arguments)
        # One buffer holds the arguments' addresses and then the arguments, which is quick to build.
        buffer = array("B", b"".join([bytes(table.size), *arguments]))
        address = buffer.buffer_info()[0]
        table.pack_into(buffer, 0, *[address + each for each in offsets])

        def run(_keep_alive: object = buffer) -> None:
            checked(cu.cuLaunchKernelEx(config, function, address, 0))

        return run

    def copier(self, cubin: Cubin, symbol: str, address: int, nbytes: int) -> Action:
        self.function(cubin)
        to = self._kernels[cubin.sha256, cubin.symbol][0].get_global(symbol).ptr
        stream = self.stream_handle()
        return lambda: checked(cu.cuMemcpyDtoDAsync(to, address, nbytes, stream))

    def stream_handle(self) -> int:
        # The public call builds a Stream, which takes longer than a launch does.
        return torch._C._cuda_getCurrentRawStream(self._index)

    def resident_blocks(self, launch: Launch, cubin: Cubin) -> int:
        occupancy = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        per_sm = checked(occupancy(self.function(cubin), launch.threads, launch.shared_bytes))
        return self._gpu.sms * int(per_sm)

    def _prepare(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> _Prepared:
        stream, table = self.stream_handle(), struct.Struct(f"{len(arguments)}Q")
        offsets = [*accumulate(map(len, arguments), initial=table.size)][:-1]
        config = config_of(launch, cu.CUstream(stream))
        prepared = _Prepared(config, self.function(cubin), table, offsets)
        self._prepared.setdefault(launch, {})[stream, cubin.sha256] = prepared
        return prepared

    def function(self, cubin: Cubin) -> Any:
        if (key := (cubin.sha256, cubin.symbol)) not in self._kernels:
            module = cupy.RawModule(path=str(cubin.path))
            kernel = module.get_function(cubin.symbol)
            room = self._gpu.shared_per_block - cubin.static_shared_bytes
            kernel.max_dynamic_shared_size_bytes = room
            self._kernels[key] = module, kernel, cu.CUfunction(kernel.kernel.ptr)
        return self._kernels[key][2]


def config_of(launch: Launch, stream: Any) -> Any:
    config = cu.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = dimensions(launch.grid)
    config.blockDimX, config.blockDimY, config.blockDimZ = dimensions(launch.block)
    config.sharedMemBytes, config.hStream = launch.shared_bytes, stream
    attributes = []

    def add(name: str) -> Any:
        attributes.append(cu.CUlaunchAttribute())
        attributes[-1].id = getattr(cu.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return attributes[-1].value

    if launch.pdl:
        add("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    if launch.cooperative:
        add("COOPERATIVE").cooperative = 1
    if launch.carveout is not None:
        add("PREFERRED_SHARED_MEMORY_CARVEOUT").sharedMemCarveout = launch.carveout
    if (cluster := dimensions(launch.cluster)) != (1, 1, 1):
        size = add("CLUSTER_DIMENSION").clusterDim
        size.x, size.y, size.z = cluster
    if attributes:
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config
