"""What macbench knows by name: workloads, back ends, hardware and failures."""
