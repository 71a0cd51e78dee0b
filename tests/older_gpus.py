"""Small sweeps that between them reach every path for sm_80, sm_86 and sm_89."""

SWEEPS = dict(
    w4a8=dict(
        shapes=["8:4096:2048", "17:129:16384"],
        lanes=["v2", {"v2": dict(ksr=1, tile=64)}, "v1"],
    ),
    nvfp4_gemv=dict(shapes=["129:1088:2", "4096:2048:1"], lanes=["fast"]),
    nvfp4_gemm=dict(
        shapes=["9:1000:2080", "130:257:1056:fp16"],
        lanes=["dispatch", {"dispatch": dict(swap_ab=False, ksr=3)}],
    ),
    topk=dict(
        shapes=[dict(rows=3, n=100003, k=2048), dict(rows=140, n=4000, dtype="bf16")],
        lanes=["sampled", "gvr"],
    ),
    gguf_gemm=dict(
        shapes=["259:385:1280:Q4_K", "3:257:1056:MXFP4:swiglu", "2100:2000:256:IQ2_S"],
        lanes=["rowscale"],
    ),
    gguf_moe=dict(
        shapes=[dict(m=77, n=200, k=768, format="Q4_0", routing="skewed", experts=40, top=3)],
        lanes=["rowscale"],
    ),
    sparse_mask=dict(shapes=[dict(rows=6, width=9001, cast="fp32")], lanes=["bitmap"]),
    qsa=dict(shapes=[dict(rows=6, context=3000)], lanes=["chain"]),
    decode=dict(
        shapes=[dict(batch=9, context=300, layers=1, hidden=256, heads=8, mlp=256, vocab=77)],
        lanes=["fused"],
    ),
)
