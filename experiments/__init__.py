"""Studies and benchmarks. Run each from the project root: python -m experiments.NAME"""
