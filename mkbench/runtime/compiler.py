"""Compiles CUDA sources to cubins, in parallel and through a cache. Needs no GPU.

NVRTC goes first, and nvcc takes what NVRTC cannot. CuPy's own compiler is not used: it needs a
driver, flushes subnormals, and its cache does not see headers.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from mkbench.runtime import cubin_cache, extension, host_build, nvcc_build, nvrtc, ready_made
from mkbench.runtime.compiler_log import Problem, problems_in
from mkbench.runtime.cubin import CompileError, CompileJob, Cubin, Rejected
from mkbench.runtime.diagnostics import Diagnosis, is_about_name
from mkbench.runtime.extension import ExtensionJob
from mkbench.runtime.headers import Sources, scan, shared_headers, with_cutlass
from mkbench.runtime.nvcc import Unusable


class Compiler:
    """Remembers each job's outcome, so that one run sees one version of a source."""

    def __init__(self, toolchain: Callable[[], str] | None = None) -> None:
        """`toolchain` may say which NVRTC is here, so that a hit in the cache need not load it."""
        self._toolchain = toolchain or nvrtc.toolchain
        self._outcomes: dict[CompileJob, Cubin | CompileError] = {}
        self._functions: dict[ExtensionJob, Callable[..., object] | CompileError] = {}
        # What both compilers refused. The other variants of a sweep need not wait for nvcc.
        self._mistakes: set[tuple[object, ...]] = set()

    def compile_all(self, jobs: Iterable[CompileJob], progress: Callable[[int, int], None]) -> None:
        new = [job for job in dict.fromkeys(jobs) if job not in self._outcomes]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            outcomes = pool.map(self._outcome, new)
            for done, (job, outcome) in enumerate(zip(new, outcomes, strict=True)):
                self._outcomes[job] = outcome
                progress(done + 1, len(new))

    def cubin(self, job: CompileJob) -> Cubin:
        if job not in self._outcomes:
            self._outcomes[job] = self._outcome(job)
        if isinstance(outcome := self._outcomes[job], CompileError):
            raise CompileError(*outcome.args)
        return outcome

    def function(self, job: ExtensionJob) -> Callable[..., object]:
        """Builds and loads a torch extension, which unlike a cubin may need a GPU."""
        if job not in self._functions:
            try:
                self._functions[job] = extension.load(job)
            except CompileError as error:
                self._functions[job] = error
        if isinstance(outcome := self._functions[job], CompileError):
            raise CompileError(*outcome.args)
        return outcome

    def _outcome(self, job: CompileJob) -> Cubin | CompileError:
        if not job.source.is_file():
            return CompileError(f"there is no file {job.source}")
        try:
            job = replace(job, source=job.source.absolute())
            return _ready(job) if job.source.suffix in ready_made.SUFFIXES else self._cached(job)
        except CompileError as error:
            return error
        except PermissionError as error:
            return CompileError(f"cannot read {error.filename}: {error.strerror}")

    def _cached(self, job: CompileJob) -> Cubin:
        sources = _sources(job)
        if (includes := with_cutlass(job.includes, sources)) != job.includes:
            sources = _sources(job := replace(job, includes=includes))
        texts = [(path.name, cubin_cache.digest(text)) for path, text in sources.texts.items()]
        asked = (job.kernel, job.arch, job.defines, job.lineinfo, job.options, job.members, texts)
        nvrtc_key = cubin_cache.key_of("nvrtc", asked, nvrtc.program_name(job, sources))
        # nvcc's entry lists the files that it read, so it holds for this folder only.
        paths = [*map(str, (job.source, *job.includes))]
        nvcc_key = cubin_cache.key_of("nvcc", asked, paths, self._toolchain())
        if job.on_host:
            return _library(job, sources, cubin_cache.key_of("host", asked, paths))
        cached = cubin_cache.load(nvrtc_key, self._toolchain)
        if cached := cached or cubin_cache.load(nvcc_key, nvcc_build.toolchain):
            return cached
        try:
            cubin, code = nvrtc.build(job, sources)
            key, toolchain = nvrtc_key, nvrtc.toolchain()
            # NVRTC does not say what it read, so its result is kept only if the scan saw it all.
            read: dict[str, str] | None = {} if sources.complete else None
        except Rejected as rejected:
            cubin, code, read = self._by_nvcc(job, sources, problems_in(rejected))
            key, toolchain = nvcc_key, nvcc_build.toolchain()
        cubin_cache.write(cubin.path, code)
        if read is not None and _sources(job) == sources:  # else one was saved while it compiled
            cubin_cache.save_entry(key, cubin, toolchain, read)
        return cubin

    def _by_nvcc(
        self, job: CompileJob, sources: Sources, refusals: list[Problem]
    ) -> tuple[Cubin, bytes, dict[str, str] | None]:
        """Tries nvcc on what NVRTC refused. If both fail, it reports the user's real mistake."""
        diagnosis, refusal = Diagnosis(job, sources), _cause(refusals)
        needs_nvcc = diagnosis.need_for_nvcc(refusal)
        if (job.source, refusal) not in self._mistakes and not diagnosis.lacks_kernel(refusal):
            try:
                return nvcc_build.build(job)
            except Unusable as obstacle:
                if needs_nvcc:
                    raise diagnosis.needs_nvcc(refusal, str(obstacle)) from None
            except Rejected as rejected:
                problems = problems_in(rejected)
                # A file that is written for NVRTC may have other problems under nvcc alone.
                agrees = any(
                    diagnosis.same_place(refusal, each) and each.message == refusal.message
                    for each in problems
                )
                if needs_nvcc or not (agrees or refusal.in_ptx or is_about_name(refusal)):
                    problem = _located(_cause(problems), job, nvcc_build.build)
                    raise diagnosis.mistake(problem, rejected.preprocessed) from None
                if agrees:
                    self._mistakes.add((job.source, refusal))
        raise diagnosis.mistake(_located(refusal, job, lambda job: nvrtc.build(job, sources)))


def _ready(job: CompileJob) -> Cubin:
    if job.on_host:
        raise CompileError(f"{job.source.name} holds no host code; give its kernel to a Launch")
    try:
        cubin, code = ready_made.build(job)
    except Rejected as rejected:
        cause = problems_in(rejected)[0].message
        raise CompileError(f"{job.source.name} cannot be assembled: {cause}") from None
    cubin_cache.write(cubin.path, code)
    return cubin


def _library(job: CompileJob, sources: Sources, key: str) -> Cubin:
    if cached := cubin_cache.load(key, host_build.toolchain):
        return cached
    try:
        library, code, read = host_build.build(job)
    except Unusable as obstacle:
        raise CompileError(f"{job.source.name} needs nvcc for a HostCall, but {obstacle}") from None
    except Rejected as rejected:
        problem = _cause(problems_in(rejected))
        raise Diagnosis(job, sources).mistake(problem, rejected.preprocessed) from None
    cubin_cache.write(library.path, code)
    if read is not None:
        cubin_cache.save_entry(key, library, host_build.toolchain(), read)
    return library


def _sources(job: CompileJob) -> Sources:
    folders = (job.source.parent, *job.includes, shared_headers(job.source))
    return scan(job.source, folders, job.define_lines)


def _cause(problems: list[Problem]) -> Problem:
    """Picks the problem to report: the first, unless an unclosed brace hid the kernel's name."""
    unclosed = (each for each in problems if each.message == 'expected a "}"')
    return next(unclosed, problems[0]) if is_about_name(problems[0]) else problems[0]


def _located(problem: Problem, job: CompileJob, build: Callable[[CompileJob], object]) -> Problem:
    """Traces a problem that ptxas found to its source line, by compiling with a line table."""
    if problem.in_ptx and not job.lineinfo:
        try:
            build(replace(job, lineinfo=True))
        except Rejected as rejected:
            again = problems_in(rejected)[0]
            return again if again.message == problem.message else problem
    return problem
