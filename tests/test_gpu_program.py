from benchmarks.gpu_program import launches

PROGRAM = """HloModule steps

%fused (x: f32[4]) -> f32[4] {
  %x = f32[4]{0} parameter(0)
  %a = f32[4]{0} add(%x, %x)
  ROOT %b = f32[4]{0} multiply(%a, %a)
}

%body (state: (f32[4])) -> (f32[4]) {
  %state = (f32[4]{0}) parameter(0)
  %x = f32[4]{0} get-tuple-element(%state), index=0
  %f = f32[4]{0} fusion(%x), kind=kLoop, calls=%fused, metadata={op_name="a = b copy(c)"}
  %c = (f32[4]{0}, /*index=1*/u8[0]{0}) custom-call(%f), custom_call_target="__cudnn$convForward"
  %s = f32[4]{0} all-reduce-start(%f), to_apply=%fused
  %d = f32[4]{0} all-reduce-done(%s)
  ROOT %t = (f32[4]{0}) tuple(%d)
}

%condition (state: (f32[4])) -> pred[] {
  ROOT %true = pred[] constant(true)
}

ENTRY %main (x: f32[4]) -> (f32[4]) {
  %x = f32[4]{0} parameter(0)
  %y = f32[4]{0} copy(%x)
  ROOT %w = (f32[4]{0}) while(%y), condition=%condition, body=%body
}
"""


def test_a_fusion_is_one_kernel_and_a_step_leaves_out_what_precedes_the_loop():
    assert launches(PROGRAM) == {"kernels": 2, "library calls": 1, "collectives": 1}
    assert launches(PROGRAM, per_loop=True) == {"kernels": 1, "library calls": 1, "collectives": 1}
