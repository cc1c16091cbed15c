"""Reading a call's rows: its designs, weights, survey, spells and panel."""
