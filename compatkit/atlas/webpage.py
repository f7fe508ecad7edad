from ..views.table_page import SPELLINGS as SPELLINGS
