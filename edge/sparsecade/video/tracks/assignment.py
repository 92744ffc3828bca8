"""The assignment problem, by the Hungarian method: shortest augmenting paths over the few pairs that can match."""

import heapq
from collections import defaultdict
from collections.abc import Mapping


def assign(costs: Mapping[int, Mapping[int, float]]) -> dict[int, int]:
    """The row of each column that gets one, at the least total cost.

    `costs[row][column]` is given for possible pairs only, and columns count from 0. A row may stay alone at no cost,
    so only a negative cost makes a pair.
    """
    favourites = {min(pairs, key=pairs.__getitem__): row for row, pairs in costs.items() if pairs}
    if len(favourites) == len(costs) and all(costs[row][column] < 0 for column, row in favourites.items()):
        return favourites  # as in most frames, no two rows want the same column
    owners: dict[int, int] = {}
    held: dict[int, int] = {}  # the column of each row
    prices: defaultdict[int, float] = defaultdict(float)
    options = {row: {**pairs, -1 - row: 0.0} for row, pairs in costs.items()}  # with a column for staying alone
    for start, pairs in options.items():
        queue = [(cost + prices[column], column, start) for column, cost in pairs.items()]
        heapq.heapify(queue)
        reached: dict[int, tuple[float, int]] = {}  # how far each column is, and from which row
        while True:
            distance, column, row = heapq.heappop(queue)
            if column in reached:
                continue
            reached[column] = distance, row
            if (owner := owners.get(column)) is None:
                break
            base = distance - options[owner][column] - prices[column]
            for other, cost in options[owner].items():
                heapq.heappush(queue, (base + cost + prices[other], other, owner))
        for each, (nearer, _) in reached.items():
            prices[each] += distance - nearer
        while row != start:
            owners[column], held[row], column = row, column, held[row]
            row = reached[column][1]
        owners[column], held[start] = start, column
    return {column: row for column, row in owners.items() if column >= 0}
