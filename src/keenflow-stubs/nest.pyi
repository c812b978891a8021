# Written by `make public-api`.
from keenflow.core.nest import assert_same_structure as assert_same_structure
from keenflow.core.nest import flatten as flatten
from keenflow.core.nest import is_nested as is_nested
from keenflow.core.nest import map_structure as map_structure
from keenflow.core.nest import pack_sequence_as as pack_sequence_as
