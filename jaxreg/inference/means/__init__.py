"""How the predicted mean depends on the parameters and on the inputs."""
