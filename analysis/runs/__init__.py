"""A side's runs: their nodes, phases, units of work and figures."""
