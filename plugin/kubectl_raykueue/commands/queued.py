"""`queued`: what is waiting, and in what order."""

from kubectl_raykueue.cli.work_list import WorkList, WorkOptions

Options = WorkOptions


def run(options: Options) -> int:
    return WorkList(options, only_waiting=True).run()
