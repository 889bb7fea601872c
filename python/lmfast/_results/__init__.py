"""What the results of fits share: prediction, inference, summaries and storage."""
