"""The names under which the chart installs raykueue, and under which Kueue installs itself."""

from raykueue.k8s.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS

NAMESPACE = "raykueue-system"
SERVICE = "raykueue-webhook"
MONITOR = "raykueue-monitor"
CERTIFICATE_SECRET = "raykueue-webhook-tls"
SETTINGS_CONFIG_MAP = "raykueue-settings"

# The API server calls mutating configurations in name order, and Kueue only suspends an object
# that already has its queue label. So this name must sort before Kueue's.
MUTATING_CONFIGURATION = "0-raykueue"
# Other kinds are sent only if they have that label, which Kueue may be the one to give. So this
# name must sort after Kueue's.
LATE_CONFIGURATION = "zz-raykueue"
CONFIGURATIONS = {
    MUTATING_CONFIGURATION: MUTATING_WEBHOOKS,
    LATE_CONFIGURATION: MUTATING_WEBHOOKS,
    "raykueue": VALIDATING_WEBHOOKS,
}
CONFIGURATION_KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
# On each configuration, so that the plugin finds the settings wherever the chart was installed.
NAMESPACE_ANNOTATION = "raykueue.io/namespace"
# On a namespace that the webhook is to skip.
OPT_OUT_LABEL = "raykueue.io/ignore"
# On the monitor's Events. One that is over has no verdict.
AS_OF_ANNOTATION = "raykueue.io/as-of"
VERDICT_ANNOTATION = "raykueue.io/verdict"
POSITION_ANNOTATION = "raykueue.io/position"
# An owner puts these on a RayCluster, to put off an idle reclaim and to come back from one.
KEEP_UNTIL_ANNOTATION = "raykueue.io/keep-until"
RESUME_ANNOTATION = "raykueue.io/resume"

KUEUE_NAMESPACE = "kueue-system"
KUEUE_CONFIG_MAP = "kueue-manager-config"
