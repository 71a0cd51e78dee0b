# At the batches of a decode step, what does one launch gain over staging x first?
family: gguf_gemm
shapes:
  - {m: [1, 16], n: 14336, k: 4096, format: [Q8_0, IQ4_XS, Q4_0, Q4_K, MXFP4]}
lanes: [decode, rowscale]
served: decode
baseline: rowscale
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: [1, 2, 3, 16], n: 1001, k: 2304, format: [Q8_0, Q5_0, Q5_K, Q6_K, IQ4_XS, IQ2_S, Q4_0, Q4_K, MXFP4]}
    - {m: 1, n: 1, k: 32, format: Q5_0}
    - {m: [2, 9], n: 257, k: 1056, format: Q8_0, epilogue: [bias, residual, swiglu]}
    - {m: [7, 13], n: 2001, k: 11008, format: [IQ4_XS, IQ2_S], epilogue: swiglu}
    - {m: 5, n: 40000, k: 512, format: Q4_K}
    - {m: [1, 2, 11], n: 20001, k: 5376, format: IQ4_XS, epilogue: residual}
