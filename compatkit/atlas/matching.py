from ..knowledge.matching import possible_cause as possible_cause
