"""Files, memory, devices, threads, progress and seeds."""
