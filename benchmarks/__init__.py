"""Speed, side by side with other tools. Each script takes paths to their ready binaries."""
