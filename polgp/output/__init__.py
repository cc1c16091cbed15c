"""A fit's summary and figures: the numbers of `effects`, handed to `report`."""
