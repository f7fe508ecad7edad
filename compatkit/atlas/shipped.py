from ..knowledge.shipped import names as names
