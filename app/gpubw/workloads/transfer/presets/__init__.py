"""Each preset is a function from a topology and a size to sections of tests."""
