# Written by `make public-api`.
from keenflow.api.compat import as_bytes as as_bytes
from keenflow.api.compat import as_str as as_str
from keenflow.api.compat import as_str_any as as_str_any
from keenflow.api.compat import as_text as as_text
from keenflow.api.compat import bytes_or_text_types as bytes_or_text_types
from keenflow.api.compat import complex_types as complex_types
from keenflow.api.compat import dimension_value as dimension_value
from keenflow.api.compat import integral_types as integral_types
from keenflow.api.compat import path_to_str as path_to_str
from keenflow.api.compat import real_types as real_types
from keenflow.api.compat import v2 as v2
from keenflow.compat import v1 as v1
