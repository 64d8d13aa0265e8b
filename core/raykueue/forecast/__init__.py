"""Questions to the scheduler about a submission, a change, expected starts or a trace."""
