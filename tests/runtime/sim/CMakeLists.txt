# Tests of what the simulator reports.
