"""One decode step of a Llama-style model, from token ids to logits."""

from mkbench import Family, Lane
from mkbench.spec.fields import of_fields

from . import checks, fused, in_torch, inputs, model, reference

FAMILY = Family(
    shapes=[
        dict(
            batch=3,
            context=200,
            layers=2,
            hidden=256,
            heads=4,
            kv_heads=2,
            head_size=64,
            mlp=384,
            vocab=1001,
        )
    ],
    validate=of_fields(inputs.Shape, inputs.validate),
    inputs=inputs.random,
    redraw=inputs.next_rows,
    shape_of=inputs.shape_of,
    reference=reference.whole_step,
    check=checks.each_stage,
    fixtures=inputs.FIXTURES,
    lanes=dict(
        fused=fused.fused,
        unfused=in_torch.unfused,
        torch=in_torch.stock_torch,
        bf16=Lane(in_torch.bf16, reference=reference.unquantised_step, check=checks.unquantised),
    ),
    hot=("tokens", "lengths", "table"),
    # Each stage's own family probes its inputs for dropped tails.
    constrained=("cache", "embedding", "gains", "cos_sin", *model.WEIGHT_INPUTS),
    bytes_read=model.bytes_read,
    bytes_written=model.bytes_written,
    work=model.work,
    on_device=True,
)
