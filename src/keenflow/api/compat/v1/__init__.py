"""`tf.compat.v1`: graphs and sessions, and the version 2 names that mean what they did."""

from keenflow.api.compat.v1._fallback import fall_back

fall_back(__name__)
