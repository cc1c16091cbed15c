"""The parts of an `Estimand`: averages as functionals of f, and what completes their errors."""
