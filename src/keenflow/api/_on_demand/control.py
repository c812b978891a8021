"""Control flow."""

EXPORTS: dict[str, str] = {
    "function.control.conditionals": "case cond switch_case",
    "function.control.loops": "while_loop",
    "function.control.maps": "foldl foldr map_fn scan",
    "function.vectorized": "vectorized_map",
    "ops.tensor_array": "TensorArray",
}
