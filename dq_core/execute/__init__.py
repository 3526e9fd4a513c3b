"""The loop that sends statements and resumes from its checkpoint."""
