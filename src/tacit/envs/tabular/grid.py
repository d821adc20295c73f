"""States that lie on a grid, and the moves of a grid world."""

import dataclasses

import numpy as np

WALLS, START = "X#", "A"

NORTH, SOUTH, EAST, WEST, STAY = (-1, 0), (1, 0), (0, 1), (0, -1), (0, 0)


@dataclasses.dataclass(frozen=True)
class Grid:
    """A symbol for each state, row by row, and the way that each action heads."""

    rows: tuple[str, ...]
    headings: tuple[tuple[int, int], ...] = (NORTH, SOUTH, EAST, WEST, STAY)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def symbols(self) -> np.ndarray:
        return np.array(list("".join(self.rows)))

    @property
    def walls(self) -> np.ndarray:
        return np.isin(self.symbols, list(WALLS))

    def place(self, state: int) -> str:
        """As a text editor counts."""
        row, column = divmod(state, self.shape[1])
        return f"row {row + 1}, column {column + 1}"

    def moves(self, slip: float) -> tuple[np.ndarray, np.ndarray]:
        """Three successors of each state and action, and their probabilities.

        A move goes to each side with the probability `slip` / 2. Walls and edges block it.
        """
        walls = self.walls
        state = np.arange(len(walls))[:, None, None]
        row, column = np.divmod(state, self.shape[1])
        ways = np.array([[(y, x), (x, y), (-x, -y)] for y, x in self.headings])
        aim = np.ravel_multi_index((row + ways[..., 0], column + ways[..., 1]), self.shape, "clip")
        successors = np.where(walls[aim] | walls[state], state, aim)
        return successors, np.broadcast_to([1 - slip, slip / 2, slip / 2], successors.shape)
