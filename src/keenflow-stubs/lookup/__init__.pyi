# Written by `make public-api`.
from keenflow.lookup import experimental as experimental
from keenflow.ops.lookup.tables import KeyValueTensorInitializer as KeyValueTensorInitializer
from keenflow.ops.lookup.tables import StaticHashTable as StaticHashTable
from keenflow.ops.lookup.tables import StaticVocabularyTable as StaticVocabularyTable
from keenflow.ops.lookup.tables import TextFileInitializer as TextFileInitializer
from keenflow.ops.lookup.vocabulary import TextFileIndex as TextFileIndex
