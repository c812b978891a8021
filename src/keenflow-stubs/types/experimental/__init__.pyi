# Written by `make public-api`.
from keenflow.function.concrete import ConcreteFunction as ConcreteFunction
from keenflow.function.polymorphic import Function as _GenericFunction
from keenflow.function.polymorphic import Function as _PolymorphicFunction
from keenflow.types.experimental import distributed as distributed

GenericFunction = _GenericFunction
PolymorphicFunction = _PolymorphicFunction
