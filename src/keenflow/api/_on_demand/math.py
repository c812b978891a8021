"""`tf.math`, `tf.bitwise`, `tf.debugging` and `tf.dtypes`."""


def _in(namespaces: str, names: str) -> str:
    """Each name in each namespace. `tf` stands for the top level."""
    prefixes = ["" if namespace == "tf" else f"{namespace}." for namespace in namespaces.split()]
    return "".join(f" {prefix}{name} " for prefix in prefixes for name in names.split())


EXPORTS: dict[str, str] = {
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
