"""Makes a Case from what a user gives: text, a script or a notebook, and the inputs."""
