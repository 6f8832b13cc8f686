"""Running a roster of agents in a league."""
