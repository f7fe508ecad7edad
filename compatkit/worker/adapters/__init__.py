"""What a worker needs from each framework, and each route into Paddle."""
