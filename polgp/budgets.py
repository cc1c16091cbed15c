"""How much memory the work may take, in numbers of 8 bytes.

Limits that refuse a call are not here, but beside their refusals.
"""

CACHE_CELLS = 2**18  # a chunk of rows that stays in the processor's cache
SLAB_CELLS = 4_000_000  # one step of a pass whose steps each have a high fixed cost
KEPT_CELLS = 10_000_000  # kept between passes; past this, forming it again beats fresh memory
COSTLY_CELLS = 60_000_000  # the same for what is slow to form, such as a kernel's values
