"""From a robot's readings to its limited joint targets. Simulation and hardware both run it."""
