# Written by `make public-api`.
from keenflow.api.saved_model import ASSETS_DIRECTORY as ASSETS_DIRECTORY
from keenflow.api.saved_model import ASSETS_KEY as ASSETS_KEY
from keenflow.api.saved_model import CLASSIFY_INPUTS as CLASSIFY_INPUTS
from keenflow.api.saved_model import CLASSIFY_METHOD_NAME as CLASSIFY_METHOD_NAME
from keenflow.api.saved_model import CLASSIFY_OUTPUT_CLASSES as CLASSIFY_OUTPUT_CLASSES
from keenflow.api.saved_model import CLASSIFY_OUTPUT_SCORES as CLASSIFY_OUTPUT_SCORES
from keenflow.api.saved_model import DEBUG_DIRECTORY as DEBUG_DIRECTORY
from keenflow.api.saved_model import DEBUG_INFO_FILENAME_PB as DEBUG_INFO_FILENAME_PB
from keenflow.api.saved_model import (
    DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_SERVING_SIGNATURE_DEF_KEY,
)
from keenflow.api.saved_model import GPU as GPU
from keenflow.api.saved_model import PREDICT_INPUTS as PREDICT_INPUTS
from keenflow.api.saved_model import PREDICT_METHOD_NAME as PREDICT_METHOD_NAME
from keenflow.api.saved_model import PREDICT_OUTPUTS as PREDICT_OUTPUTS
from keenflow.api.saved_model import REGRESS_INPUTS as REGRESS_INPUTS
from keenflow.api.saved_model import REGRESS_METHOD_NAME as REGRESS_METHOD_NAME
from keenflow.api.saved_model import REGRESS_OUTPUTS as REGRESS_OUTPUTS
from keenflow.api.saved_model import SAVED_MODEL_FILENAME_PB as SAVED_MODEL_FILENAME_PB
from keenflow.api.saved_model import SAVED_MODEL_FILENAME_PBTXT as SAVED_MODEL_FILENAME_PBTXT
from keenflow.api.saved_model import SAVED_MODEL_SCHEMA_VERSION as SAVED_MODEL_SCHEMA_VERSION
from keenflow.api.saved_model import SERVING as SERVING
from keenflow.api.saved_model import TPU as TPU
from keenflow.api.saved_model import TRAINING as TRAINING
from keenflow.api.saved_model import VARIABLES_DIRECTORY as VARIABLES_DIRECTORY
from keenflow.api.saved_model import VARIABLES_FILENAME as VARIABLES_FILENAME
from keenflow.formats.model_files import contains_saved_model as contains_saved_model
from keenflow.formats.origins import trusted as trusted
from keenflow.ops.assets import Asset as Asset
from keenflow.saved_model import experimental as experimental
from keenflow.saving.export import SaveOptions as SaveOptions
from keenflow.saving.export import save as save
from keenflow.saving.loading.load import LoadOptions as LoadOptions
from keenflow.saving.loading.load import load as load
