# Does gvr gain when every warp repeats the small decisions, so that a round needs one barrier?
family: topk
shapes:
  - n: [4096, 8192, 16384, 32768, 65536, 131072, 262144]
    rows: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
    k: 1024
lanes:
  - gvr: {}
  - gvr: {p2_warp_redundant: false, p4_warp_redundant: false}
served: gvr
baseline: {lane: gvr, p2_warp_redundant: false, p4_warp_redundant: false}
regimes: [single]
known_slower:
  - {shape: {n: 4096}, up_to: 1.06, why: a short row has few barriers to save}
