"""Convolutions, pooling, normalisation and losses."""

EXPORTS: dict[str, str] = {
    "ops.activations": "math.softsign nn.selu nn.softsign",
    "ops.batch_norm": "compat.v1.nn.fused_batch_norm",
    "ops.candidates": "random.log_uniform_candidate_sampler random.uniform_candidate_sampler",
    "ops.counting": "nn.zero_fraction",
    "ops.ctc": "nn.ctc_loss",
    "ops.gated": "nn.crelu nn.gelu nn.silu nn.swish=silu",
    "ops.local_response": "nn.local_response_normalization nn.lrn=local_response_normalization",
    "ops.losses": """
        math.in_top_k nn.in_top_k nn.log_poisson_loss nn.weighted_cross_entropy_with_logits
    """,
    "ops.moments": """
        linalg.l2_normalize math.l2_normalize nn.batch_norm_with_global_normalization
        nn.batch_normalization nn.l2_normalize nn.moments nn.normalize_moments
        nn.sufficient_statistics nn.weighted_moments
    """,
    "ops.sampled_losses": "nn.nce_loss nn.sampled_softmax_loss",
    "ops.windows.atrous": "nn.with_space_to_batch",
    "ops.windows.conv": """
        nn.atrous_conv2d nn.atrous_conv2d_transpose nn.conv1d nn.conv1d_transpose nn.conv2d
        nn.conv2d_transpose nn.conv3d nn.conv3d_transpose nn.conv_transpose nn.convolution
        nn.depthwise_conv2d nn.depthwise_conv2d_backprop_filter nn.depthwise_conv2d_backprop_input
        nn.separable_conv2d
    """,
    "ops.windows.morphology": "nn.dilation2d nn.erosion2d",
    "ops.windows.pool": """
        nn.avg_pool nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool nn.max_pool1d
        nn.max_pool2d nn.max_pool3d nn.max_pool_with_argmax nn.pool
    """,
}
