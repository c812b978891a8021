"""The names on which the writers and the readers of a SavedModel agree."""

import os

BINARY_NAME, TEXT_NAME = "saved_model.pb", "saved_model.pbtxt"
ASSETS = "assets"
VARIABLES_PREFIX = os.path.join("variables", "variables")

# The tag and the signature that serving looks for.
SERVING, DEFAULT_SIGNATURE = "serve", "serving_default"
# The signature, and the collection before it, that name the op to run after a restore.
INIT_SIGNATURE, INIT_COLLECTION = "__saved_model_init_op", "saved_model_main_op"

# The kinds of object that a loader revives as more than a bag of attributes.
LIST, TUPLE = "trackable_list_wrapper", "trackable_tuple_wrapper"
DICT, SIGNATURES = "trackable_dict_wrapper", "signature_map"
# The name under which an object lists the functions that give and take a dict of its own tensors.
OWN_TENSORS = ".TENSORS"
