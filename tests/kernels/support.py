from mkbench.device.compiler import Compiler, Job
from mkbench.paths import KERNELS


def compiled(family, launch, arch):
    job = Job.of(KERNELS / family / launch.source, launch.kernel, arch, launch.defines)
    return Compiler().cubin(job)
