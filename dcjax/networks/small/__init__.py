"""Our small networks, which blend interpolations of the points and train in minutes on a CPU."""
