"""`tf.math`, `tf.bitwise`, `tf.debugging` and `tf.dtypes`."""

from keenflow.api._on_demand.spelling import under

EXPORTS: dict[str, str] = {
    "core.dtypes": under("tf dtypes", "qint8 qint16 qint32 quint8 quint16")
    + "dtypes.variant dtypes.QUANTIZED_DTYPES=QUANTIZED",
    "ops.assertions": under("tf debugging", "Assert assert_equal assert_greater assert_less")
    + under("debugging", "assert_greater_equal assert_less_equal assert_none_equal assert_near")
    + under("debugging", "assert_negative assert_non_negative assert_positive assert_non_positive")
    + under("debugging", "assert_all_finite check_numerics")
    + "experimental.numpy.finfo",
    "ops.bits": under("bitwise", "left_shift right_shift") + under("tf", "bitcast"),
    "ops.counting": under("math", "confusion_matrix count_nonzero zero_fraction")
    + under("math", "is_non_decreasing is_strictly_increasing"),
    "ops.histograms": under("tf", "histogram_fixed_width histogram_fixed_width_bins"),
    "ops.cross": "linalg.cross",
    "ops.cumulative": under("math", "cumprod cumsum cumulative_logsumexp") + "cumsum",
    "ops.activations": "math.log_sigmoid",
    "ops.combinations": under("math", "accumulate_n polyval scalar_mul") + "scalar_mul",
    "ops.euclidean_norm": "math.reduce_euclidean_norm",
    "ops.rounding": under("math", "nextafter rint")
    + under("tf", "saturate_cast truncatediv truncatemod")
    + "dtypes.saturate_cast",
    "ops.shape_assertions": under("debugging", "assert_rank assert_rank_at_least assert_rank_in")
    + under("debugging", "assert_scalar assert_shapes")
    + "assert_rank",
    "ops.sobol": "math.sobol_sample",
    "ops.type_assertions": under("debugging", "assert_integer assert_proper_iterable assert_type")
    + under("debugging", "assert_same_float_dtype is_numeric_tensor"),
    "runtime.placement_log": under(
        "debugging", "get_log_device_placement set_log_device_placement"
    ),
    "ops.error_functions": under("math", "erf erfc erfcinv erfinv ndtri"),
    "ops.gamma": under("math", "betainc digamma lbeta lgamma polygamma zeta"),
    "ops.guarded": under("math", "reciprocal_no_nan xdivy xlog1py xlogy"),
    "ops.incomplete_gamma": under("math", "igamma igammac"),
    "ops.special": under("math math.special", "bessel_i0 bessel_i0e bessel_i1 bessel_i1e")
    + under("math.special", "bessel_j0 bessel_j1 bessel_y0 bessel_y1 dawsn expint spence")
    + under("math.special", "bessel_k0 bessel_k0e bessel_k1 bessel_k1e fresnel_cos fresnel_sin"),
    "ops.trigonometric": under("tf math", "acos acosh asin asinh atan atan2 atanh cosh sinh tan")
    + under("math", "angle"),
}
