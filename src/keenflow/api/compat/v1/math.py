"""`tf.compat.v1.math`."""

from keenflow.api.compat.v1._fallback import fall_back

fall_back(__name__)
