# Does gvr gain from redundant warps on bf16 scores, of which many tie?
family: topk
shapes:
  - n: [4096, 8192, 16384, 32768, 65536, 131072, 262144]
    rows: [1, 8, 64, 256, 1024]
    k: 1024
    dtype: bf16
lanes:
  - gvr: {}
  - gvr: {p2_warp_redundant: false, p4_warp_redundant: false}
served: gvr
baseline: {lane: gvr, p2_warp_redundant: false, p4_warp_redundant: false}
regimes: [single]
known_slower:
  - {shape: {n: [4096, 8192]}, up_to: 1.06, why: a short row has few barriers to save}
