# Written by `make public-api`.
from keenflow.ops.sparse.sets import difference as difference
from keenflow.ops.sparse.sets import intersection as intersection
from keenflow.ops.sparse.sets import size as size
from keenflow.ops.sparse.sets import union as union
