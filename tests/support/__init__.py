"""What tests and benchmarks share: rigs with known answers, fakes and trials."""
