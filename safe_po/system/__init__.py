"""What any part may need of the machine: errors, processes, paths, users' code and the terminal."""
