"""A real control plane on loopback, shared by the tests, the demo and the benchmarks."""
