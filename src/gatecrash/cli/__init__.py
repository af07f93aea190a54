"""The gatecrash command: one thin file for each subcommand."""
