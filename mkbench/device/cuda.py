"""The GPU as a device: launches, graphs, and samples between CUDA events."""

import struct
from collections.abc import Sequence
from pathlib import Path

import torch

from mkbench.device.base import Action, Work
from mkbench.device.compiler import Compiler, Cubin, Job
from mkbench.device.driver import Modules, describe_gpu
from mkbench.spec.steps import Launch

FLUSH_L2_MULTIPLE = 4
MAX_GATE_NS = 200_000_000
_SOURCE = Path(__file__).with_name("timer.cu")
_TOUCH_THREADS = 512


class CudaDevice:
    kind = "cuda"

    def __init__(self, compiler: Compiler) -> None:
        self.memory = torch.device("cuda", torch.cuda.current_device())
        # The default stream cannot be captured into a graph, so all work goes to this one.
        self._stream = torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        self.gpu = describe_gpu()
        self._compiler, self._modules = compiler, Modules(self.gpu, self._stream)
        size = FLUSH_L2_MULTIPLE * self.gpu.l2_bytes
        self._to_write = torch.empty(size, dtype=torch.uint8, device=self.memory)
        self._to_read = torch.randint(0, 256, (size,), dtype=torch.uint8, device=self.memory)
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self.empty_kernel = self._own("empty", 1, 1)

    def launcher(self, launch: Launch, cubin: Cubin, arguments: Sequence[bytes]) -> Action:
        return self._modules.launcher(launch, cubin, arguments)

    def resident_blocks(self, launch: Launch, cubin: Cubin) -> int | None:
        return self._modules.resident_blocks(launch, cubin)

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def batch(self, actions: Sequence[Action]) -> Action:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            for action in actions:
                action()
        finally:
            graph.capture_end()
        return graph.replay

    def sample_us(self, work: Work) -> float:
        start, end = self._events
        while work.gate_ns <= MAX_GATE_NS:
            self._prepare_cache(work)
            self._own("gate", 1, 1, work.gate_ns)()
            start.record()
            work.run()
            end.record()
            gate_held = not start.query()
            self.synchronize()
            if gate_held:
                work.gate_ns = max(Work.gate_ns, work.gate_ns * 7 // 8)
                return float(start.elapsed_time(end)) * 1000 / work.launches
            work.gate_ns *= 2
        raise RuntimeError("the lane waits for the GPU, so CUDA events cannot time it apart")

    def stamp_tick_ns(self) -> int:
        smallest = torch.zeros(1, dtype=torch.int64, device=self.memory)
        self._own("tick", 1, 1, smallest.data_ptr())()
        return int(smallest)

    def _prepare_cache(self, work: Work) -> None:
        if not work.cold:
            work.run()
            return
        # Writing evicts everything, but leaves dirty lines that the timed kernel would pay to
        # write back. Reading then replaces them with clean ones.
        self._to_write.fill_(1)
        self._touch(self._to_read.data_ptr(), len(self._to_read))
        for buffer in work.hot:
            self._touch(buffer.address(), buffer.nbytes)

    def _touch(self, address: int, nbytes: int) -> None:
        self._own("touch", 4 * self.gpu.sms, _TOUCH_THREADS, address, -(-nbytes // 16))()

    def _own(self, kernel: str, grid: int, block: int, *words: int) -> Action:
        cubin = self._compiler.cubin(Job(_SOURCE, kernel, self.gpu.arch))
        arguments = [struct.pack("<Q", word) for word in words]
        return self.launcher(Launch(_SOURCE.name, kernel, grid, block), cubin, arguments)
