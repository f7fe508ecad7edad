from ..knowledge.renames import *  # noqa: F403
