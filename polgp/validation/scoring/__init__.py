"""Predictive scores of rows or subjects, under a posterior that may lack some of them."""
