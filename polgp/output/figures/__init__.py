"""The numbers behind each figure. `report/plots/` draws them."""
