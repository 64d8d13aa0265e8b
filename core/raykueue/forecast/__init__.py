"""This package asks the scheduler about a submission, a change, expected starts or a trace."""
