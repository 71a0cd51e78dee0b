"""The GPU as a device: launches, graphs, and samples between CUDA events."""

import gc
import random
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import torch
from cuda.bindings import driver as cu
from torch import Tensor

from mkbench.device.base import CaptureFailed, QueueError, Work, in_order
from mkbench.device.buffers import Poison
from mkbench.device.capture import capturable_stream, capture
from mkbench.device.machine import gpu_uuid
from mkbench.device.monitor import Monitor
from mkbench.device.rows import Rows, tables
from mkbench.judge.health import Reading
from mkbench.runtime.compiler import Compiler
from mkbench.runtime.cubin import CompileJob, Cubin
from mkbench.runtime.driver import Modules, checked, describe_gpu
from mkbench.runtime.program import Action
from mkbench.spec.steps import Extent, Launch

FLUSH_L2_MULTIPLE = 4
KEPT_GRAPHS = 16
LARGE_SHARE = 1 / 4  # of the card's memory
MAX_GATE_NS = 200_000_000
PRODUCER_DELAY_NS = 200_000  # ample for the next launch to start and reach its wait
_TIMER, _HAZARDS, _ROWS = (
    Path(__file__).with_name(f"{n}.cu") for n in ("timer", "hazards", "rows")
)
_WIDE_BLOCK = 512
_LINGER_NS = 20_000


class CudaDevice(Modules):
    kind = "cuda"

    def __init__(self, compiler: Compiler) -> None:
        self.memory = torch.device("cuda", torch.cuda.current_device())
        # The default stream cannot be captured into a graph, so all work goes to this one.
        self._stream = capturable_stream(self.memory)
        torch.cuda.set_stream(self._stream)
        self.gpu = describe_gpu()
        super().__init__(self.gpu)
        self._compiler = compiler
        self._launches: dict[tuple[str, Extent, int, int], tuple[Launch, Cubin]] = {}  # its own
        self._flush: tuple[Tensor, Tensor] | None = None
        self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self._monitor = Monitor(gpu_uuid(), partial(self._word, "longest_gap"))
        self._kept_graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._random = random.Random(0)
        self._failed_check = torch.zeros(1, dtype=torch.int64, device=self.memory)
        self._checks = count(1)
        self.empty_kernel = self._own(_TIMER, "empty", 1, 1)

    def memory_bytes(self) -> int:
        return int(torch.cuda.get_device_properties(self.memory).total_memory)

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def batch(self, actions: Sequence[Action]) -> Action:
        """Captures a graph. All share one pool, or each sample would leave temporaries behind."""
        if not (graph := self._captured_if_room(actions)):
            # A capture cannot use what torch has cached, nor make torch free it.
            self.release_memory()
            graph = capture(in_order(actions), None)
        # A graph's own place in memory moves its time too. The next one lands where this frees one.
        self._kept_graphs[self._random.randrange(KEPT_GRAPHS)] = graph
        return in_order([graph.replay], keeping=actions)

    def write(self, some: Sequence[Rows]) -> None:
        self._over_rows("write_rows", some)
        # A lane may keep what it made of a weight for as long as torch's version of that stays.
        torch.autograd.graph.increment_version(each.memory for each in some)

    def any_differ(self, some: Sequence[Rows]) -> bool:
        number = next(self._checks)
        self._over_rows("check_rows", some, self._failed_check.data_ptr(), number)
        return bool(some) and self._failed_check.item() == number

    def default_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(torch.cuda.default_stream(self.memory))

    def forked(self, main: Action, side: Callable[[], Action], *, side_first: bool) -> Action:
        stream = self._second_stream
        with torch.cuda.stream(stream):
            built = side()

        def aside() -> None:
            with torch.cuda.stream(stream):
                built()

        def run() -> None:
            stream.wait_stream(self._stream)
            in_order([aside, main] if side_first else [main, aside])()
            self._stream.wait_stream(stream)

        return run

    def profile(self, action: Action) -> None:
        """Runs the action as the only work that a waiting profiler sees."""
        self.synchronize()
        checked(cu.cuProfilerStart())
        action()
        self.synchronize()
        checked(cu.cuProfilerStop())

    def release_graphs(self) -> None:
        """Frees the kept graphs and their pool, which nothing else can allocate from."""
        self._kept_graphs.clear()

    def release_memory(self) -> None:
        """Gives the driver back all that is no longer used: graphs, garbage and torch's cache."""
        self.release_graphs()
        gc.collect()
        torch.cuda.empty_cache()

    def start_shape(self) -> None:
        """Frees the graphs, and the blocks of a large shape, which would not fit the next one's."""
        if torch.cuda.memory_reserved() > LARGE_SHARE * self.memory_bytes():
            self.release_memory()
        else:
            self.release_graphs()

    def sample_us(self, work: Work) -> float:
        if work.eager:
            return self._eager_us(work)
        start, end = self._events
        while work.gate_ns <= MAX_GATE_NS:
            self._prepare_cache(work)
            if self._behind_gate(work.run, work.gate_ns):
                work.gate_ns = max(Work.gate_ns, work.gate_ns * 7 // 8)
                return float(start.elapsed_time(end)) * 1000 / work.launches
            work.gate_ns *= 2
        cause = "the lane waits for the GPU, or launches more kernels than the driver can queue"
        raise QueueError(f"{cause}, so CUDA events cannot time it apart")

    def hold_stream(self, duration_ns: int) -> None:
        self._own(_TIMER, "gate", 1, 1, duration_ns)()

    def fill_shared(self, poison: Poison) -> None:
        size = self.gpu.shared_per_block
        words = (size // 4, poison.value, _LINGER_NS)
        self._own(_HAZARDS, "fill_shared", self.gpu.sms, _WIDE_BLOCK, *words, shared_bytes=size)()

    def after_late_producer(
        self, copies: Sequence[tuple[Tensor, Tensor]], run: Action, gate_ns: int
    ) -> bool:
        """Runs behind a launch that triggers at once, and much later copies bytes from and to.

        Returns whether `run` was queued in time for that to be a test.
        """
        rows = [(source.data_ptr(), to.data_ptr(), len(source)) for source, to in copies]
        table = torch.tensor(rows, dtype=torch.int64, device=self.memory)
        words = (table.data_ptr(), len(rows), PRODUCER_DELAY_NS)
        producer = self._own(_HAZARDS, "late_producer", 1, _WIDE_BLOCK, *words)
        return self._behind_gate(in_order([producer, run]), gate_ns)

    def health(self) -> Reading:
        return self._monitor.read()

    def busy_neighbours(self) -> int | None:
        return self._monitor.busy_neighbours()

    def is_exclusive(self) -> bool:
        device = checked(cu.cuDeviceGet(self.memory.index))
        which = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
        exclusive = cu.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS
        return bool(checked(cu.cuDeviceGetAttribute(which, device)) == exclusive.value)

    def stamp_tick_ns(self) -> int:
        return self._word("tick")

    def _captured_if_room(self, actions: Sequence[Action]) -> torch.cuda.CUDAGraph | None:
        kept = next(iter(self._kept_graphs.values()), None)
        try:
            return capture(in_order(actions), kept.pool() if kept else None)
        except CaptureFailed as failed:
            if not isinstance(failed.__cause__, torch.OutOfMemoryError):
                raise
        return None

    @cached_property
    def _second_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()

    def _word(self, kernel: str, *words: int) -> int:
        answer = torch.zeros(1, dtype=torch.int64, device=self.memory)
        self._own(_TIMER, kernel, 1, 1, answer.data_ptr(), *words)()
        return int(answer)

    def _eager_us(self, work: Work) -> float:
        self._prepare_cache(work)
        self.synchronize()
        start = time.perf_counter_ns()
        work.run()
        self.synchronize()
        return (time.perf_counter_ns() - start) / 1000 / work.launches

    def _behind_gate(self, run: Action, gate_ns: int) -> bool:
        """Runs between two events, and says whether the gate held until all was queued."""
        start, end = self._events
        self.hold_stream(gate_ns)
        start.record()
        run()
        end.record()
        held = not start.query()
        self.synchronize()
        return held

    def _prepare_cache(self, work: Work) -> None:
        work.reset()
        if not work.cold:
            work.run()
            work.reset()
            return
        if self._flush is None:
            size = FLUSH_L2_MULTIPLE * self.gpu.l2_bytes
            noise = torch.randint(0, 256, (size,), dtype=torch.uint8, device=self.memory)
            self._flush = torch.empty_like(noise), noise
        # Writing evicts everything, but leaves dirty lines that the timed kernel would pay to
        # write back. Reading then replaces them with clean ones.
        to_write, to_read = self._flush
        to_write.fill_(1)
        self._touch(to_read.data_ptr(), len(to_read))
        for buffer in work.hot:
            start = buffer.address() - buffer.misalignment
            nbytes = buffer.address(buffer.copies - 1) + buffer.nbytes - start
            self._touch(start, nbytes)

    def _over_rows(self, kernel: str, some: Sequence[Rows], *words: int) -> None:
        for entries, table in tables(some):
            self._own(_ROWS, kernel, (4 * self.gpu.sms, entries), _WIDE_BLOCK, table, *words)()

    def _touch(self, address: int, nbytes: int) -> None:
        self._own(_TIMER, "touch", 4 * self.gpu.sms, _WIDE_BLOCK, address, -(-nbytes // 16))()

    def _own(
        self,
        source: Path,
        kernel: str,
        grid: Extent,
        block: int,
        *words: int | bytes,
        shared_bytes: int = 0,
    ) -> Action:
        if (key := (kernel, grid, block, shared_bytes)) not in self._launches:
            cubin = self._compiler.cubin(CompileJob(source, kernel, self.gpu.target))
            launch = Launch(source.name, kernel, grid, block, shared_bytes=shared_bytes)
            self._launches[key] = launch, cubin
        packed = [each if isinstance(each, bytes) else struct.pack("<Q", each) for each in words]
        return self.launcher(*self._launches[key], packed)
