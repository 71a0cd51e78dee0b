# How near to one read of its weights is each matrix of an 8B model?
family: w4a8
shapes:
  - {m: [1, 8], n: [6144, 4096, 28672, 128256], k: 4096}
  - {m: [1, 8], n: 4096, k: 14336}
lanes: [v2]
regimes: [chain]
