"""Holds a device's writing and checking of rows to a plain model. The GPU's tests use it too."""

import random

import numpy as np
import torch

from mkbench.device.rows import TABLE_ENTRIES, Rows

SIZES = (0, 1, 15, 16, 17, 4096, 32767, 32768, 32784, 70001)  # about a vector, and about a tile


def writes_and_checks(device, seed):
    draw, noise = random.Random(seed), np.random.default_rng(seed)
    model = noise.integers(0, 256, 20 << 20, dtype=np.uint8)
    memory = torch.tensor(model, device=device.memory)
    some, ends, start = [], [], 0
    for _ in range(draw.choice([1, 5, TABLE_ENTRIES + 3])):
        unit, turns, nbytes = draw.choice([1, 8, 16]), draw.choice([1, 2]), draw.choice(SIZES)
        start = (start // unit + draw.randint(1, 9)) * unit
        count, pitch = turns * draw.randint(1, 4), (nbytes // unit + draw.randint(1, 3)) * unit
        values = noise.integers(0, 256, (turns, nbytes), dtype=np.uint8)
        contents = torch.tensor(values, device=device.memory)
        if draw.random() < 0.4:
            values[:] = contents = draw.choice([0, 0x7B, 0xFF])
        base = draw.choice([0, start // 2])
        some.append(Rows(memory[base:], start - base, nbytes, count, pitch, contents))
        for row in range(count):
            model[start : start + nbytes] = values[row % turns]
            ends += [start, start + nbytes // 2, start + nbytes - 1] * bool(nbytes)
            start += pitch

    version = memory._version
    device.write(some)
    assert np.array_equal(memory.cpu().numpy(), model)
    assert memory._version > version
    memory[start - 1] ^= 1  # which lies behind the last row
    assert not device.any_differ(some)
    for at in draw.sample(ends, min(12, len(ends))):
        bit = 1 << draw.randrange(8)
        memory[at] ^= bit
        assert device.any_differ(some), at
        memory[at] ^= bit
        assert not device.any_differ(some)
