"""Mail among real processes, while brokers and bridges are killed. `make chaos` runs the long form."""
