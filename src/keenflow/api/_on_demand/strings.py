"""Strings, sparse and ragged tensors, and lookup tables."""

EXPORTS: dict[str, str] = {
    "ops.lookup.tables": """
        lookup.KeyValueTensorInitializer lookup.StaticHashTable lookup.StaticVocabularyTable
        lookup.TextFileInitializer lookup.experimental.MutableHashTable
    """,
    "ops.lookup.vocabulary": "lookup.TextFileIndex",
    "ops.ragged.functions": "ragged.constant ragged.map_flat_values ragged.range",
    "ops.ragged.layout": "ragged.stack",
    "ops.ragged.partition": "experimental.RowPartition",
    "ops.ragged.rows": "ragged.row_splits_to_segment_ids ragged.segment_ids_to_row_splits",
    "ops.ragged.selecting": "ragged.boolean_mask ragged.stack_dynamic_partitions",
    "ops.ragged.spec": "RaggedTensorSpec",
    "ops.ragged.tensor": "RaggedTensor",
    "ops.sparse.arithmetic": """
        sparse.add sparse.maximum sparse.minimum sparse.reduce_max sparse.reduce_sum sparse.softmax
        sparse.sparse_dense_matmul
    """,
    "ops.sparse.counting": "sparse.bincount",
    "ops.sparse.crossing": """
        ragged.cross=ragged_cross ragged.cross_hashed=ragged_cross_hashed sparse.cross
        sparse.cross_hashed
    """,
    "ops.sparse.layout": """
        sparse.concat sparse.expand_dims sparse.eye sparse.fill_empty_rows sparse.from_dense
        sparse.map_values sparse.reorder sparse.reset_shape sparse.reshape sparse.retain
        sparse.slice sparse.split sparse.to_dense sparse.to_indicator sparse.transpose
    """,
    "ops.sparse.nn": """
        nn.ctc_beam_search_decoder nn.ctc_greedy_decoder nn.embedding_lookup_sparse
        nn.safe_embedding_lookup_sparse
    """,
    "ops.sparse.sets": "sets.difference sets.intersection sets.size sets.union",
    "ops.sparse.tensor": "SparseTensor SparseTensorSpec sparse.SparseTensor",
    "ops.strings.hashing": """
        strings.to_hash_bucket strings.to_hash_bucket_fast strings.to_hash_bucket_strong
    """,
    "ops.strings.joining": "strings.join strings.reduce_join strings.unsorted_segment_join",
    "ops.strings.ngrams": "strings.ngrams",
    "ops.strings.numerals": "as_string strings.as_string strings.to_number",
    "ops.strings.patterns": "strings.regex_full_match strings.regex_replace",
    "ops.strings.pieces": "strings.bytes_split strings.split",
    "ops.strings.text": "strings.length strings.lower strings.strip strings.substr strings.upper",
    "ops.strings.unicode": """
        strings.unicode_decode strings.unicode_decode_with_offsets strings.unicode_encode
        strings.unicode_split strings.unicode_split_with_offsets
    """,
}
