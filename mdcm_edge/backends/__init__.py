"""Running a graph on a processor or a GPU, and judging whether an engine can be trusted."""
