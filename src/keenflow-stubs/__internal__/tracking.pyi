# Written by `make public-api`.
from keenflow.core.trackable import Trackable as Trackable
from keenflow.saving.containers import wrap as wrap
from keenflow.saving.tracking import AutoTrackable as AutoTrackable
from keenflow.saving.tracking import (
    no_automatic_dependency_tracking as no_automatic_dependency_tracking,
)
from keenflow.saving.tracking import sticky_attribute_assignment as sticky_attribute_assignment
