"""The benchmarks behind `scripts/bench`. Each module but `measure` has a `main(bench)`."""
