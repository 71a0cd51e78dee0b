import math

from mkbench import Gpu

from .plan import Plan


def clocks(gpu: Gpu, plan: Plan) -> float:
    cut = plan.cut
    block = cut.wide * (2 + cut.narrow / 16) + cut.narrow * 3
    return math.ceil(cut.blocks / gpu.sms) * (cut.slice_blocks * block + 300 * cut.ksr + 2000)
