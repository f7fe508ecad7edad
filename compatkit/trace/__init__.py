"""`trace`: the first line of a program after which the frameworks part."""
