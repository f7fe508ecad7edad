"""Works on notebook files: finding, recording, copying, starting and publishing them."""
