"""The parts of report.html: its sections' figures, its charts, its table of nodes and its scripts."""
