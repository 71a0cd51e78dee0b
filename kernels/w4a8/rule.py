"""The wave rule, which picks ksr from the number of tiles and of blocks that run at once."""

MAX_KSR = 8
BLOCKS_PER_SLICE = 4  # a shorter slice spends more on its fold than it saves


def wave_rule(tiles: int, slots: int, k_blocks: int) -> int:
    most = max(1, k_blocks // BLOCKS_PER_SLICE)
    if slots % tiles == 0 and slots // tiles <= most:
        ksr = slots // tiles  # exactly one wave
    elif tiles > slots // 2:
        ksr = most  # a short second wave is the worst case, so make the waves many and short
    else:
        ksr = min(slots // tiles, most)
    return min(ksr, MAX_KSR)
