"""What a job hands back: the verdict, the table of predictions, the metrics and the report."""
