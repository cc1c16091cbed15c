"""The posterior of a model, and its errors. Arrays in, arrays out."""
