"""Modules, test cases, settings and the alias."""

EXPORTS: dict[str, str] = {
    "alias": "alias_tensorflow",
    "api._configuration": """
        config.experimental.VirtualDeviceConfiguration=LogicalDeviceConfiguration
        config.experimental.get_virtual_device_configuration=get_logical_device_configuration
        config.experimental.set_virtual_device_configuration=set_logical_device_configuration
    """,
    "api._gpus": """
        config.get_visible_devices config.set_visible_devices
        config.experimental.get_visible_devices config.experimental.set_visible_devices
        config.experimental.get_memory_growth config.experimental.set_memory_growth
        config.experimental.get_device_details config.experimental.get_memory_usage
        sysconfig.get_build_info test.gpu_device_name test.is_gpu_available
        test.is_built_with_cuda=has_cuda test.is_built_with_gpu_support=has_cuda
        test.is_built_with_rocm=lacks_back_end test.is_built_with_xla=lacks_back_end
    """,
    "stateful.moving_average": "train.ExponentialMovingAverage",
    "api._settings": """
        config.experimental.enable_op_determinism
        config.experimental.enable_tensor_float_32_execution
        config.experimental.tensor_float_32_execution_enabled
        config.optimizer.get_jit config.optimizer.set_jit
        config.optimizer.get_experimental_options config.optimizer.set_experimental_options
        config.threading.get_inter_op_parallelism_threads
        config.threading.set_inter_op_parallelism_threads
        test.experimental.sync_devices
        xla.experimental.compile=xla_compile xla.experimental.jit_scope
    """,
    "api._utilities": """
        get_current_name_scope get_logger guarantee_const is_symbolic_tensor tuple=all_computed
    """,
    "core.nest": "__internal__.CompositeTensor=Composite",
    "core.tensor": "__internal__.EagerTensor __internal__.types.Tensor=ForeignTensor",
    "function.control.conditionals": "__internal__.smart_cond.smart_cond",
    "graph.scratch": "__internal__.FuncGraph",
    "core.conversions": "register_tensor_conversion_function",
    "core.threads": """
        config.threading.get_intra_op_parallelism_threads
        config.threading.set_intra_op_parallelism_threads
    """,
    "function.graph_gradients": "AggregationMethod gradients hessians",
    "function.modes": """
        config.experimental_functions_run_eagerly=functions_run_eagerly
        config.experimental_run_functions_eagerly=run_functions_eagerly
    """,
    "ops.approximate": """
        approx_top_k math.approx_max_k math.approx_min_k nn.approx_max_k nn.approx_min_k
    """,
    "ops.edit_distance": "edit_distance",
    "runtime.numerics": "debugging.disable_check_numerics debugging.enable_check_numerics",
    "saving.module": "Module",
    "testing.case": "test.TestCase test.main",
}
