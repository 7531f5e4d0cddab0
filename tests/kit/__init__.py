"""Real servers and made-up files, for the tests and the benchmarks."""
