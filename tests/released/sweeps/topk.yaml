# How near to one read of the scores is each way to select from them?
family: topk
shapes:
  - n: [4096, 8192, 16384, 32768, 65536, 131072, 262144]
    rows: [1, 8, 64, 256, 1024]
    k: 1024
lanes: [sampled, gvr, torch]
served: sampled
baseline: torch
regimes: [single, chain]
