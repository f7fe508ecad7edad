from .layers import *
from .tagger import Tagger as Tagger
