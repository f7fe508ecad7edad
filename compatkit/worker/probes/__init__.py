"""Ways of watching a run that only some requests need."""
