"""The stated limits of size. Each is checked before the memory is asked for."""

from polgp.errors import SizeError

MIN_PEOPLE, MIN_ITEMS = 3, 2
MAX_PEOPLE, MAX_ITEMS = 50_000, 10_000
MAX_CATEGORIES = 11  # of one item, as on a scale from 0 to 10
MAX_CELLS = 5_000_000  # people × thresholds, answered or not
MAX_DRAWN = 100_000_000  # people × draws × chains
MAX_TABULATED = 3_000  # people in `table` and `pool`, which hold their covariance


def check_size(people: int, items: int, thresholds: int = 0) -> None:
    """An item of K categories has K − 1 thresholds."""
    if people > MAX_PEOPLE or items > MAX_ITEMS:
        raise SizeError(
            f"The data have {people:,} people and {items:,} items; the limits are {MAX_PEOPLE:,} "
            f"and {MAX_ITEMS:,}. Use a sample. If each row is one answer, name the columns with "
            "person=, item= and response=."
        )
    if (cells := people * max(items, thresholds)) > MAX_CELLS:
        raise SizeError(
            f"{people:,} people by {items:,} items make {cells:,} cells; the limit is "
            f"{MAX_CELLS:,}. Unanswered cells count, and an item of K categories counts K - 1 "
            "times. Fit one session at a time, use a sample, or merge categories with codes=."
        )


def check_draws(people: int, draws: int, chains: int) -> None:
    if people * draws * chains > MAX_DRAWN:
        raise SizeError(
            f"{chains} chains of {draws:,} draws for {people:,} people pass the limit of "
            f"{MAX_DRAWN:,} numbers. Lower draws= or chains=."
        )
