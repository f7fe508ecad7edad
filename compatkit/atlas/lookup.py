from ..knowledge.lookup import spelt as spelt
