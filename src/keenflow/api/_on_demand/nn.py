"""Convolutions, pooling, normalisation and losses."""

EXPORTS: dict[str, str] = {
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
