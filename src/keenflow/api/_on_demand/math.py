"""`tf.math`, `tf.bitwise`, `tf.debugging` and `tf.dtypes`."""


def _in(namespaces: str, names: str) -> str:
    """Each name in each namespace. `tf` stands for the top level."""
    prefixes = ["" if namespace == "tf" else f"{namespace}." for namespace in namespaces.split()]
    return "".join(f" {prefix}{name} " for prefix in prefixes for name in names.split())


EXPORTS: dict[str, str] = {
    "core.dtypes": _in("tf dtypes", "qint8 qint16 qint32 quint8 quint16")
    + "dtypes.variant dtypes.QUANTIZED_DTYPES=QUANTIZED",
    "ops.assertions": _in("tf debugging", "Assert assert_equal assert_greater assert_less")
    + _in("debugging", "assert_greater_equal assert_less_equal assert_none_equal assert_near")
    + _in("debugging", "assert_negative assert_non_negative assert_positive assert_non_positive")
    + _in("debugging", "assert_all_finite check_numerics")
    + "experimental.numpy.finfo",
    "ops.bits": _in("bitwise", "left_shift right_shift") + _in("tf", "bitcast"),
    "ops.counting": _in("math", "confusion_matrix count_nonzero zero_fraction")
    + _in("math", "is_non_decreasing is_strictly_increasing"),
    "ops.histograms": _in("tf", "histogram_fixed_width histogram_fixed_width_bins"),
    "ops.cross": "linalg.cross",
    "ops.cumulative": _in("math", "cumprod cumsum cumulative_logsumexp") + "cumsum",
    "ops.numeric": _in("math", "accumulate_n log_sigmoid polyval reduce_euclidean_norm scalar_mul")
    + "scalar_mul",
    "ops.rounding": _in("math", "nextafter rint")
    + _in("tf", "saturate_cast truncatediv truncatemod")
    + "dtypes.saturate_cast",
    "ops.shape_assertions": _in("debugging", "assert_rank assert_rank_at_least assert_rank_in")
    + _in("debugging", "assert_scalar assert_shapes")
    + "assert_rank",
    "ops.sobol": "math.sobol_sample",
    "ops.type_assertions": _in("debugging", "assert_integer assert_proper_iterable assert_type")
    + _in("debugging", "assert_same_float_dtype is_numeric_tensor"),
    "runtime.placement_log": _in("debugging", "get_log_device_placement set_log_device_placement"),
    "ops.error_functions": _in("math", "erf erfc erfcinv erfinv ndtri"),
    "ops.gamma": _in("math", "betainc digamma lbeta lgamma polygamma zeta"),
    "ops.guarded": _in("math", "reciprocal_no_nan xdivy xlog1py xlogy"),
    "ops.incomplete_gamma": _in("math", "igamma igammac"),
    "ops.special": _in("math math.special", "bessel_i0 bessel_i0e bessel_i1 bessel_i1e")
    + _in("math.special", "bessel_j0 bessel_j1 bessel_y0 bessel_y1 dawsn expint spence")
    + _in("math.special", "bessel_k0 bessel_k0e bessel_k1 bessel_k1e fresnel_cos fresnel_sin"),
    "ops.trigonometric": _in("tf math", "acos acosh asin asinh atan atan2 atanh cosh sinh tan")
    + _in("math", "angle"),
}
