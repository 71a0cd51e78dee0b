from mkbench.paths import KERNELS
from mkbench.runtime.compiler import CompileJob, Compiler


def compiled(family, launch, arch):
    job = CompileJob.of(KERNELS / family / launch.source, launch.kernel, arch, launch.defines)
    return Compiler().cubin(job)
