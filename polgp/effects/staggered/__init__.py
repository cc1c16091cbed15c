"""The effect on the treated of a treatment that units adopt at different times."""
