"""`tf.compat.v1.saved_model`."""

import sys

from keenflow.api.compat.v1._fallback import fall_back

fall_back(__name__)

# Version 1 kept the constants in three namespaces.
constants = signature_constants = tag_constants = sys.modules[__name__]
