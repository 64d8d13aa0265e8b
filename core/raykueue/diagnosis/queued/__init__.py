"""Why a Workload has no quota."""
