"""Control flow."""

EXPORTS: dict[str, str] = {
    "function.autograph.callables": """
        autograph.set_verbosity autograph.to_code autograph.to_graph autograph.trace
        autograph.experimental.do_not_convert
    """,
    "function.autograph.options": """
        autograph.experimental.Feature autograph.experimental.set_loop_options
    """,
    "function.control.conditionals": "case cond switch_case",
    "function.control.loops": "while_loop",
    "function.control.maps": "foldl foldr map_fn scan",
    "function.vectorized": "vectorized_map",
    "function.control.callbacks": "numpy_function py_function",
    "function.control.ordering": "control_dependencies group inside_function no_op",
    "ops.optionals": "OptionalSpec experimental.Optional",
    "ops.printing": "print=print_ strings.format=string_format timestamp",
    "ops.tensor_array": "TensorArray TensorArraySpec",
}
