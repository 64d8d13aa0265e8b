"""The commands, their flags and their help. The work is in `commands`."""

import importlib
from typing import Any

import click

from kubectl_raykueue.cli import flags, usage_keys
from raykueue import __version__
from raykueue.client.flags import ConnectionFlags
from raykueue.errors import RaykueueError
from raykueue.k8s.quantities import BadQuantity


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="raykueue")
def cli() -> None:
    """See what Ray work is queued under Kueue and why, and who gets what share.

    It only reads: nothing is ever written to the cluster.
    """


@cli.command("help", hidden=True)
@click.argument(
    "name",
    required=False,
    shell_complete=lambda context, _, typed: cli.shell_complete(context.find_root(), typed),
)
def show_help(name: str | None) -> None:
    with cli.make_context("kubectl raykueue", [name, "--help"] if name else ["--help"]) as context:
        cli.invoke(context)


def _command(
    name: str, summary: str, details: str, examples: list[str], *own: flags.Decorator
) -> None:
    def run(**values: Any) -> int:
        command = importlib.import_module(f"kubectl_raykueue.commands.{name}")
        options = command.Options(connection=ConnectionFlags.taken_from(values), **values)
        try:
            return int(command.run(options))
        except BadQuantity as error:
            raise RaykueueError(f"{values['snapshot'] or 'in the cluster'}: {error}") from None

    shown = "\n".join(f"  kubectl raykueue {name} {example}".rstrip() for example in examples)
    text = f"{summary}\n\n{details}\n\n\b\nExamples:\n{shown}"
    callback = flags.together(*own, flags.connection)(run)
    cli.command(name, cls=flags.Command, help=text, short_help=summary)(callback)


_command(
    "status",
    "What Ray work is there, and in what state?",
    "STATE is Kueue's view and RAY is KubeRay's. A RayJob's or RayService's cluster is folded "
    "into its row.",
    ["-A", "rayjob/train -o wide", "--state Queued --sort-by gpu", "--watch"],
    flags.references,
    click.option("--ray", is_flag=True, help="Ask each head what runs, hangs or idles in Ray."),
    flags.output("wide", "name", "csv"),
    flags.work_listing,
)
_command(
    "queued",
    "What is waiting, and in what order?",
    "A position counts all the pending work of a ClusterQueue, of any namespace and kind. "
    "START is a bound (<=) from time limits, or an estimate (~).",
    ["", "-A --queue research", "--watch"],
    flags.output("wide", "name"),
    flags.work_listing,
)
_command(
    "why",
    "Why is this not running, and what do I do?",
    "Gives one cause, its numbers, a verdict, and a next step to paste. For running work, it "
    "asks Ray what it uses and what hangs, and says whether it is at risk of preemption. A pod or "
    "a Workload stands for the work it is of.",
    ["train", "rayjob/train -n vision", "pod/train-x7k2p-head-9fz4q", "train -o json"],
    flags.reference,
    flags.stuck_after,
    flags.output(),
)
_command(
    "wait",
    "Block until work is admitted, running or finished.",
    "Prints each change of cause. It waits for all the work, and the exit status is 1 if any of it "
    "cannot reach the goal, or when the time is up.",
    ["rayjob/train --for=finished --timeout=2h", "-l sweep=lr --for=running"],
    flags.references,
    click.option(
        "--for",
        "goal",
        required=True,
        type=click.Choice(["admitted", "running", "finished"], case_sensitive=False),
        help="The goal.",
    ),
    click.option("--timeout", callback=flags.duration, help="Such as 10m. 0 looks only once."),
    click.option("--fail-fast", is_flag=True, help="Stop at the first that cannot reach the goal."),
    flags.selection,
    flags.stuck_after,
)
_command(
    "logs",
    "What did the job print, or the container that fails?",
    "A job's output comes from its submitter, or else from Ray. A container that has crashed is "
    "shown as it was before its last restart.",
    ["train", "rayjob/train -f", "raycluster/notebook --tail 50"],
    flags.reference,
    click.option(
        "-f", "--follow", is_flag=True, help="Wait for it to start, and print until it ends."
    ),
    click.option(
        "--tail", type=click.IntRange(-1), default=-1, help="Start with only this many lines."
    ),
)
_command(
    "idle",
    "What holds quota while nothing runs in Ray?",
    "Asks the head of each admitted cluster. A live job, driver, actor or Serve application is "
    "not idle, and nor is a busy GPU or CPU, or a head that cannot be asked.",
    ["", "-A --longer-than 1h"],
    click.option("--longer-than", default="0", callback=flags.duration, help="Such as 1h or 3d."),
    flags.selection,
    flags.output("name"),
    flags.no_headers,
)
_command(
    "efficiency",
    "How much of what it holds does each job use?",
    "Sets the GPUs that Kueue holds beside those that Ray has reserved and those that compute, "
    "the most wasted GPU-hours first. With a name, it shows each GPU, and what to change. Without "
    "the monitor's figures, it takes a few samples itself. A ? was not measured.",
    ["-A", "rayjob/train --samples 10", "job/sweep --prometheus http://localhost:9090"],
    flags.references,
    click.option(
        "--samples",
        type=click.IntRange(1, 1000),
        default=3,
        show_default=True,
        help="How many to take from Ray, six seconds apart. Advice takes 10.",
    ),
    click.option("--prometheus", metavar="URL", help="Read dcgm-exporter's metrics from it."),
    flags.selection,
    flags.output("name"),
    flags.no_headers,
)
_command(
    "queues",
    "Where can I submit, which is the default, and what is free?",
    "FREE is what could start now, borrowing included.",
    ["", "-A -o wide"],
    flags.selection,
    flags.output("wide", "name"),
    flags.no_headers,
)
_command(
    "cohorts",
    "Who has what quota and share? What would a change do?",
    "With -f, the Cohorts and ClusterQueues of those files are laid over the cluster's, to see "
    "what would start, what would be evicted, and how the shares would change.",
    ["", "research --resource nvidia.com/gpu", "-f proposed.yaml"],
    click.argument("name", required=False, shell_complete=flags.suggest),
    flags.quota_filter,
    flags.manifests,
    flags.settings,
    flags.output("wide", "name"),
    click.option("--no-headers", is_flag=True, help="Leave out the header row and the legend."),
    flags.ignored_all_namespaces,
)
_command(
    "capacity",
    "Does quota match the nodes, and who is on them?",
    "Sets each flavor's quota beside the ready nodes that have its labels.",
    ["", "--flavor a100 --resource nvidia.com/gpu"],
    flags.quota_filter,
    flags.output(),
    click.option("--no-headers", is_flag=True, help="Leave out the header row and the notes."),
    flags.ignored_all_namespaces,
)
_command(
    "nodes",
    "What state is each node in, and whose work is on it?",
    "Lists cordoned and dead nodes too. With a name, it lists all the work on that node.",
    ["", "node-1"],
    flags.node,
    flags.output(),
    flags.no_headers,
    flags.ignored_all_namespaces,
)
_command(
    "history",
    "What ran, and how did it end, deleted or not?",
    "Reads the monitor's history, the newest first. A period takes in each job that was there at "
    "some time in it. `why` tells the whole of one job's life. Dates are in UTC.",
    ["", "--mine --state Failed --since 1d", "rayjob/train", "-A --since 2026-11 -o csv"],
    click.argument("reference", metavar="[[KIND/]NAME]", nargs=-1, shell_complete=flags.suggest),
    flags.all_namespaces,
    flags.period,
    click.option("--mine", is_flag=True, help="Only what you submitted."),
    click.option(
        "--state",
        multiple=True,
        shell_complete=flags.suggest,
        help="Only these states, such as Failed,Deleted.",
    ),
    click.option(
        "--limit",
        type=click.IntRange(0),
        help="How many, or 0 for all. It is 100, unless --since is given.",
    ),
    flags.output("wide", "csv"),
    flags.no_headers,
)
_command(
    "usage",
    "Who used what?",
    "Counts the time for which quota was really held, each run of preempted work included. It "
    "reads the monitor's history if there is one, and says what its source cannot know. Dates are "
    "in UTC.",
    ["-A --since 7d", "-A --since 2026-11 --by queue,user", "-A -o html > usage.html"],
    flags.all_namespaces,
    flags.period,
    usage_keys.by,
    click.option("--no-history", is_flag=True, help="Count only what is still in the cluster."),
    click.option("--log", type=flags.FILE, help="Read the monitor's log, or - for stdin."),
    click.option("--prometheus", metavar="URL", help="Read a Prometheus that scrapes the monitor."),
    flags.output("csv", "html"),
    flags.no_headers,
)
_command(
    "check",
    "Will this be accepted, what will it cost, and will it start?",
    "Validates against the schemas, and runs the rules of the webhook, Kueue and KubeRay. "
    "Objects are submitted together, in order. "
    "The exit status is 1 if there is an error.",
    ["-f job.yaml", "--offline -R -f manifests/", "--fix --diff -f legacy/", "-f - < job.yaml"],
    click.argument("more_files", metavar="[FILE]...", type=flags.FILE, nargs=-1),
    flags.manifests,
    click.option("--fix", is_flag=True, help="Migrate rayNodeType in the files."),
    click.option("--diff", is_flag=True, help="Show what --fix would change, and change nothing."),
    click.option("--strict", is_flag=True, help="Fail on a warning too."),
    click.option("--waive", metavar="NAME", multiple=True, help="Leave out findings of this name."),
    flags.output("sarif"),
)
_command(
    "simulate",
    "If these were applied and those deleted, what would Kueue do?",
    "Takes queues, Ray objects, Jobs and Workloads, and runs Kueue's scheduler on them until "
    "nothing moves. Nothing is sent to the cluster.",
    [
        "-f quota.yaml -f sweep/",
        "--delete rayjob/train -n vision",
        "--drain node-1",
        "--trace month.csv --set cq/vision:fairSharing.weight=1,2,4",
        "--history --since 30d --suggest",
    ],
    flags.manifests,
    click.option("--delete", metavar="KIND/NAME", multiple=True, help="Work or a queue to delete."),
    click.option("--drain", metavar="NODE,...", multiple=True, help="What draining these costs."),
    flags.settings,
    click.option("--trace", type=flags.FILE, help="CSV, sacct's output or a log to replay."),
    click.option("--history", is_flag=True, help="Replay what the monitor's history has."),
    flags.period,
    click.option("--columns", metavar="FIELD=COLUMN,...", multiple=True, help="Of any other CSV."),
    click.option("--per", type=click.Choice(["job", "pod"]), help="What its amounts are for."),
    click.option("--policy", type=flags.FILE, multiple=True, help="A change to compare."),
    click.option(
        "--suggest", is_flag=True, help="Search for policies that serve the trace better."
    ),
    click.option(
        "--effort",
        type=click.IntRange(1, 10_000),
        metavar="N",
        help="Have --suggest search N times as much.",
    ),
    flags.output("csv", "html"),
)
_command(
    "doctor",
    "Is the installation sound? What bypasses or wastes quota?",
    "The exit status is 1 if there is an error. What you may not read is reported as not checked.",
    ["", "--stuck-after 2h -o json"],
    flags.stuck_after,
    flags.output(),
    flags.ignored_all_namespaces,
)
_command(
    "dashboard",
    "Where is the dashboard, and does it answer?",
    "Your cluster token is never sent to the dashboard.",
    ["notebook", "rayservice/reranker --ca-file router-ca.crt"],
    flags.reference,
    click.option("--no-verify-tls", is_flag=True, help="Trust any dashboard, for debugging."),
    click.option("--ca-file", type=flags.FILE, help="CA of the dashboard's certificate."),
    flags.output(),
)
_command(
    "ui",
    "See all of it in a browser.",
    "Serves pages on loopback, with your own rights, until Ctrl-C. They show every namespace if "
    "you may read them all, and otherwise your own. The first line printed is the address to open.",
    ["", "-n vision", "--port 8080 --no-browser", "--snapshot cluster.json"],
    click.option(
        "--port", type=click.IntRange(0, 65535), default=0, help="In place of any that is free."
    ),
    click.option("--no-browser", is_flag=True, help="Only print the address."),
    flags.stuck_after,
    flags.ignored_all_namespaces,
)
_command(
    "snapshot",
    "Print all that the other commands read, for --snapshot.",
    "It covers every namespace that you may read, or with -n the Ray work of one. It keeps "
    "only the fields that answers rest on, and none of the text that jobs and containers wrote.",
    ["> cluster.json", "-n vision -o yaml > vision.yaml"],
    click.option("-A", "--all-namespaces", is_flag=True, hidden=True),
    click.option(
        "--with-messages",
        is_flag=True,
        help="Keep what programs wrote, such as a failed job's output. That can hold secrets.",
    ),
    flags.output(),
)
_command(
    "version",
    "Which plugin, Kueue API and KubeRay API?",
    "The API versions are those that the cluster serves and raykueue knows.",
    ["", "--client"],
    click.option("--client", is_flag=True, help="Only the plugin's version."),
    flags.output(),
)
