"""Real brokers, clients and databases, and scripted models and endpoints, all on loopback."""
