"""Graphs, sessions and the loading of models."""

EXPORTS: dict[str, str] = {
    "api.compat.v1._changed": """
        compat.v1.assign compat.v1.assign_add compat.v1.assign_sub compat.v1.gather
        compat.v1.gradients compat.v1.math.in_top_k compat.v1.nn.convolution compat.v1.nn.ctc_loss
        compat.v1.nn.in_top_k compat.v1.random_normal_initializer
        compat.v1.random_uniform_initializer compat.v1.sparse_concat compat.v1.where
        __internal__.tf2.enabled=is_version_2
    """,
    "formats.messages": """
        compat.v1.AttrValue compat.v1.ConfigProto compat.v1.GPUOptions compat.v1.GraphDef
        compat.v1.NodeDef
    """,
    "formats.model_files": """
        saved_model.contains_saved_model
        compat.v1.saved_model.loader.maybe_saved_model_directory=contains_saved_model
    """,
    "formats.origins": "saved_model.trusted",
    "formats.tensor_protos": "make_ndarray make_tensor_proto",
    "ops.fake_quant": """
        quantization.fake_quant_with_min_max_args quantization.fake_quant_with_min_max_vars
        quantization.fake_quant_with_min_max_vars_per_channel
    """,
    "saving.graphs.elements": "Operation",
    "saving.graphs.graph": """
        Graph compat.v1.disable_eager_execution compat.v1.get_default_graph
        compat.v1.global_variables_initializer compat.v1.placeholder
        compat.v1.placeholder_with_default compat.v1.reset_default_graph
        compat.v1.sparse_placeholder
    """,
    "saving.graphs.importing": "import_graph_def graph_util.import_graph_def",
    "saving.graphs.pruning": "compat.v1.wrap_function",
    "saving.graphs.sessions": "compat.v1.Session compat.v1.get_default_session",
    "saving.loading.load": """
        saved_model.load saved_model.LoadOptions compat.v1.saved_model.load_v2=load
    """,
    "saving.loading.version1": """
        compat.v1.saved_model.load=load_into_session
        compat.v1.saved_model.loader.load=load_into_session
    """,
}
