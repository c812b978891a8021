# Written by `make public-api`.
from keenflow.ops.lookup.tables import MutableHashTable as MutableHashTable
