"""Generated maps: drawn by a world's own design, certified by the solver, and cached. See docs/maps.md."""
