"""What is measured. Workloads know neither each other nor any vendor."""
