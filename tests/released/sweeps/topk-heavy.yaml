# Do heavy-tailed scores slow either lane, and what is a good hint worth to gvr?
family: topk
shapes:
  - n: [4096, 8192, 16384, 32768, 65536, 131072, 262144]
    rows: [1, 8, 64, 256, 1024]
    k: 1024
    scores: heavy
    overlap: 0.75
  - {n: [16384, 262144], rows: [1, 64, 1024], k: 1024, scores: heavy, overlap: [0, 0.45]}
lanes: [sampled, gvr, torch]
served: sampled
baseline: gvr
regimes: [single]
