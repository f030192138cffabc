"""What the information costs, which decides how often a solver asks for it."""

from glmfit.chunks import Source
from glmfit.design import Design


def information_cost(design: Design, data: Source) -> float:
    """The work of a pass that sums X'WX, over that of one that sums only the score."""
    if data.count * design.size < 100_000:
        return 1.0
    # Rough nanoseconds per row.
    numbers, slots = len(design.layout.dense_numbers), len(design.layout.slots)
    score = 5 + 0.35 * numbers + 1.2 * slots + (0 if data.in_memory else 200)
    gram = 0.012 * numbers**2 + 0.3 * numbers + slots * (1 + 0.35 * numbers + 0.2 * slots)
    algebra = design.layout.table * (10 + design.square_size / 30) / data.count
    return 1 + (gram + algebra) / score
