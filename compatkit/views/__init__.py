"""Pictures of records: text, HTML and exported code."""
