# Written by `make public-api`.
from keenflow.formats.gfile import GFile as GFile
from keenflow.formats.gfile import copy as copy
from keenflow.formats.gfile import exists as exists
from keenflow.formats.gfile import get_registered_schemes as get_registered_schemes
from keenflow.formats.gfile import glob as glob
from keenflow.formats.gfile import isdir as isdir
from keenflow.formats.gfile import join as join
from keenflow.formats.gfile import listdir as listdir
from keenflow.formats.gfile import makedirs as makedirs
from keenflow.formats.gfile import mkdir as mkdir
from keenflow.formats.gfile import remove as remove
from keenflow.formats.gfile import rename as rename
from keenflow.formats.gfile import rmtree as rmtree
from keenflow.formats.gfile import stat as stat
from keenflow.formats.gfile import walk as walk
