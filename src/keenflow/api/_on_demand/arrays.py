"""Ops that move, pick and count the elements of arrays."""

EXPORTS: dict[str, str] = {
    "ops.bins": "math.bincount",
    "ops.blocks": """
        batch_to_space required_space_to_batch_paddings space_to_batch
        space_to_batch_nd=space_to_batch nn.depth_to_space nn.space_to_batch nn.space_to_depth
    """,
    "ops.distinct": "unique unique_with_counts",
    "ops.embeddings": "nn.embedding_lookup",
    "ops.indexed_slices": "IndexedSlices IndexedSlicesSpec",
    "ops.nd_indexing": """
        gather_nd scatter_nd tensor_scatter_nd_add tensor_scatter_nd_max tensor_scatter_nd_min
        tensor_scatter_nd_sub tensor_scatter_nd_update
    """,
    "ops.numpy_style": "experimental.numpy.select",
    "ops.padding": "pad",
    "ops.partitions": "dynamic_partition dynamic_stitch",
    "ops.repeating": "meshgrid parallel_stack repeat sequence_mask",
    "ops.reversing": "reverse reverse_sequence roll",
    "ops.segments": """
        math.segment_max math.segment_mean math.segment_min math.segment_prod math.segment_sum
        math.unsorted_segment_max math.unsorted_segment_mean math.unsorted_segment_min
        math.unsorted_segment_prod math.unsorted_segment_sqrt_n
    """,
    "ops.shape_ops": """
        broadcast_dynamic_shape broadcast_static_shape ensure_shape get_static_value identity_n
        shape_n unravel_index
    """,
    "ops.sorting": "argsort searchsorted sort math.top_k nn.top_k",
    "ops.sparse_segments": """
        sparse.segment_mean=sparse_segment_mean sparse.segment_sqrt_n=sparse_segment_sqrt_n
        sparse.segment_sum=sparse_segment_sum
    """,
}
