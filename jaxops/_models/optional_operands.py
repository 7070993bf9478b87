"""The operands that a program may leave out, as Paddle defines its ops."""

_INTERPOLATIONS = "bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp"
# The positions of the optional operands, and the ops that have them there.
_OPERANDS = {
    (1,): "bincount box_coder distribute_fpn_proposals dropout expand_as histogram label_smooth "
    "rms_norm swiglu",
    (2,): "depthwise_conv2d_bias depthwise_conv3d_bias matrix_rank_atol_rtol multiclass_nms3 "
    "nll_loss roi_align sigmoid_cross_entropy_with_logits",
    (3,): "bilinear deformable_conv",
    (4,): "weighted_sample_neighbors",
    (1, 2): "batch_norm_grad group_norm instance_norm layer_norm",
    (3, 4): "batch_norm flash_attn graph_sample_neighbors reindex_graph rnn sync_batch_norm",
    (3, 5): "rnn_grad",
    (1, 2, 3): f"interp_antialias {_INTERPOLATIONS}",
    (3, 4, 5): "hsigmoid_loss",
    (3, 4, 5, 6, 7): "memory_efficient_attention",
}
# A gradient that is zero is left out.
_HIGHER_DERIVATIVES = {
    (1,): "cos_double_grad sin_double_grad",
    (0, 1): "add_triple_grad",
    (2, 3): "add_double_grad subtract_double_grad",
    (3, 4): "bmm_double_grad conv2d_grad_grad conv3d_double_grad depthwise_conv2d_double_grad "
    "matmul_double_grad multiply_double_grad pow_triple_grad sigmoid_triple_grad tanh_triple_grad",
    (3, 4, 5): "divide_double_grad",
    (1, 2, 3, 4): "cos_triple_grad sin_triple_grad",
    (3, 4, 5, 6, 7): "matmul_triple_grad multiply_triple_grad",
}
# The first derivatives of these begin with the same operands.
_INHERITING = (
    "deformable_conv group_norm instance_norm layer_norm nll_loss roi_align "
    f"sigmoid_cross_entropy_with_logits swiglu {_INTERPOLATIONS}"
)

OPTIONAL_OPERANDS = {
    name: positions
    for table in (_OPERANDS, _HIGHER_DERIVATIVES)
    for positions, names in table.items()
    for name in names.split()
}
OPTIONAL_OPERANDS |= {f"{name}_grad": OPTIONAL_OPERANDS[name] for name in _INHERITING.split()}
