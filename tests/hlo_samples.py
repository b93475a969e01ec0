"""These calls of cuDNN are spelled as an old and a new XLA log them. LAYER is the old one."""

from tensorbench_shapes import Layer

OLD = (
    "(f16[8,5,5,6]{3,2,1,0}, u8[0]{0}) custom-call(f16[8,9,9,4]{3,2,1,0}, f16[3,3,4,6]{2,1,0,3}), "
    "window={size=3x3 stride=2x2 pad=1_1x1_1}, dim_labels=b01f_01io->b01f, "
    'custom_call_target="__cudnn$convForward"'
)
NEW = (
    "E0101 slow_operation_alarm.cc:73] Trying algorithm eng0{} for conv %cudnn-conv-bw-input.1 = "
    "(f32[2,4,9]{2,1,0}, u8[64]{0}) custom-call(f32[2,6,5]{2,1,0} %dy, f32[6,2,3] %w), "
    "window={size=3 rhs_dilate=2 rhs_reversal=1}, dim_labels=bf0_oi0->bf0, feature_group_count=2, "
    'custom_call_target="__cudnn$convBackwardInput", metadata={op_name="jit(f)/conv[a=(1, 1)]"}, '
    'backend_config={"cudnn_conv_backend_config":{"conv_result_scale":0.5}} is taking a while...'
)
LAYER = Layer((8, 4, 9, 9), (6, 4, 3, 3), dtype="float16", layout="nhwc", padding=1, stride=2)
